# pragma version 0.4.3
# A stand-in for Multicall3's `aggregate3`, in which every call may fail.

struct Call:
    target: address
    allow_failure: bool
    data: Bytes[900]

struct Result:
    success: bool
    data: Bytes[2100]


@external
@view
def aggregate3(calls: DynArray[Call, 256]) -> DynArray[Result, 256]:
    results: DynArray[Result, 256] = []
    for call: Call in calls:
        success: bool = False
        data: Bytes[2100] = b""
        success, data = raw_call(call.target, call.data, max_outsize=2100, is_static_call=True, revert_on_failure=False)
        results.append(Result(success=success, data=data))
    return results
