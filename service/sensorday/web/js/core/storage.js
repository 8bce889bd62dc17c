// The browser's storage. Where it is blocked, nothing is found and nothing is kept.

function guarded(area) {
  const attempt = (use) => {
    try {
      return use(window[area]);
    } catch {
      return null;
    }
  };
  return {
    get: (name) => attempt((storage) => storage.getItem(`sensorday.${name}`)),
    set: (name, text) => attempt((storage) => storage.setItem(`sensorday.${name}`, text)),
    remove: (name) => attempt((storage) => storage.removeItem(`sensorday.${name}`)),
  };
}

/** Shared by all tabs, and kept when the browser closes. */
export const browserStorage = guarded("localStorage");
/** Of this tab alone. It survives a reload. */
export const tabStorage = guarded("sessionStorage");
