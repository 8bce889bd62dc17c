"""What a `FaultProxy` can be told to do."""

import json
import time
from collections import Counter

from tests.reliability.fault_proxy import Answer


def error(status, code, message=None):
    """An error in the format of whichever service is called."""

    def fault(call):
        if "x-amz-target" in call.headers:
            body = {"__type": f"com.amazonaws.dynamodb.v20120810#{code}", "message": message or code}
            return Answer.of_json(body, status)
        return Answer(status, f"<Error><Code>{code}</Code><Message>{message or code}</Message></Error>".encode())

    return fault


throttle = error(400, "ProvisionedThroughputExceededException")


def hang(call):
    call.proxy.mended.wait(60)


def cut(call):
    return None


def lose_answer(call):
    call.forward()


def stall_halfway(call):
    answer = call.forward()
    answer.stalls_after = len(answer.body) // 2
    return answer


def gateway_page(call):
    return Answer(502, b"<html><body>Bad Gateway", {"Content-Type": "text/html"})


def damage(call):
    """Changes a digit and leaves the checksum, so that the answer still parses."""
    answer = call.forward()
    answer.body = answer.body.replace(b'"N":"2', b'"N":"9')
    return answer


def slow(seconds):
    def fault(call):
        time.sleep(seconds)
        return call.forward()

    return fault


def when(test, fault):
    return lambda call: fault(call) if test(call) else call.forward()


def only(operation, fault):
    return when(lambda call: call.operation == operation, fault)


def at_first(fault, times=1):
    """Hits each distinct call `times` times, and then lets it through."""
    seen = Counter()

    def is_early(call):
        seen[key := (call.operation, call.path, call.body)] += 1
        return seen[key] <= times

    return when(is_early, fault)


def leave_unprocessed(is_left):
    """Leaves out the items and keys of a batch for which `is_left(place, text)` holds, as throttled DynamoDB does."""

    def fault(call):
        request = json.loads(call.body)
        ((table, asked),) = request["RequestItems"].items()
        is_write = call.operation == "BatchWriteItem"
        left, taken = [], []
        for place, part in enumerate(asked if is_write else asked["Keys"]):
            (left if is_left(place, json.dumps(part)) else taken).append(part)
        if not taken:
            return throttle(call)
        request["RequestItems"][table] = taken if is_write else asked | {"Keys": taken}
        answer = json.loads(call.forward(json.dumps(request).encode()).body)
        if left and is_write:
            answer["UnprocessedItems"] = {table: left}
        elif left:
            answer["UnprocessedKeys"] = {table: asked | {"Keys": left}}
        return Answer.of_json(answer)

    return when(lambda call: call.operation.startswith("Batch"), fault)
