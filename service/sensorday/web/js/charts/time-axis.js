// The ticks of the time axis. uPlot's own go through the browser's zone, which is wrong around clock changes.

import { clockText, monthText, shortDateText } from "../time/time-text.js";
import { DAY, HOUR, MINUTE, SECOND, addDays, dateAt, dayStart, instantsOf, offsetAt } from "../time/zones.js";

const CLOCK_STEPS = [
  [1, 2, 5, 10, 20, 50, 100, 200, 500],
  [1, 2, 5, 10, 15, 30].map((count) => count * SECOND),
  [1, 2, 5, 10, 15, 30].map((count) => count * MINUTE),
  [1, 2, 3, 6, 12].map((count) => count * HOUR),
].flat();

/** At most about `most` ticks on round local times: `{time, label}`. `by` is the length of the bars, if there are any. */
export function timeTicks({ start, end, zone }, most, by) {
  const least = (end - start) / most;
  if (by === "day" || by === "month") return barTicks(start, end, zone, least / DAY, by);
  const step = CLOCK_STEPS.find((size) => size >= least * (size < MINUTE ? 1.4 : 1));
  const ticks = step ? clockTicks(start, end, zone, step) : calendarTicks(start, end, zone, least / DAY);
  return ticks.filter(({ time }) => start <= time && time < end);
}

/** Each stands under the middle of its bar. At the bar's start, "Dec" would lie as near to November's. */
function barTicks(start, end, zone, leastDays, by) {
  return calendarTicks(start, end, zone, Math.max(leastDays, by === "month" ? 28 : 1)).flatMap(({ time, label }) => {
    const date = dateAt(time, zone);
    const next = by === "day" ? addDays(date, 1) : `${addDays(date, 31).slice(0, 7)}-01`;
    const [from, to] = [Math.max(time, start), Math.min(dayStart(next, zone), end)];
    return from < to ? { time: (from + to) / 2, label: label === date.slice(0, 4) ? `Jan\n${label}` : label } : [];
  });
}

function clockTicks(start, end, zone, step) {
  const times = new Set();
  // One pass for each offset in force, so that a repeated hour gets both its ticks and a skipped one gets none.
  for (const offset of new Set([offsetAt(start, zone), offsetAt(end, zone)])) {
    for (let wall = Math.ceil((start + offset) / step) * step; wall < end + offset; wall += step) {
      if (instantsOf(wall, zone).includes(wall - offset)) times.add(wall - offset);
    }
  }
  return [...times]
    .sort((a, b) => a - b)
    .map((time) => {
      const date = dateAt(time, zone);
      const startsDay = time === dayStart(date, zone) && end - start > 25 * HOUR;
      return { time, label: startsDay ? shortDateText(date) : clockText(time, zone, step).replace(" ", "\n") };
    });
}

function calendarTicks(start, end, zone, leastDays) {
  const [first, last] = [dateAt(start, zone), dateAt(end, zone)];
  const ticks = [];
  const add = (date, label) => ticks.push({ time: dayStart(date, zone), label });
  if (leastDays <= 14) {
    for (let date = first; date <= last; date = addDays(date, Math.ceil(leastDays))) add(date, shortDateText(date));
    return ticks;
  }
  const step = [1, 2, 3, 6].find((months) => months * 30 >= leastDays) ?? 12 * Math.ceil(leastDays / 365);
  const monthNumber = (date) => date.slice(0, 4) * 12 + (date.slice(5, 7) - 1);
  for (let number = Math.ceil(monthNumber(first) / step) * step; number <= monthNumber(last); number += step) {
    const month = `${String(Math.floor(number / 12)).padStart(4, "0")}-${String((number % 12) + 1).padStart(2, "0")}`;
    add(`${month}-01`, number % 12 ? monthText(month).slice(0, 3) : month.slice(0, 4));
  }
  return ticks;
}
