"""Gives each path of the core indices, shapes and dtypes of every wrong kind."""

from differences import compare

WRONG = [
    *"None ... True -1 -7 99 2**31 2**58 2**62 2**63-1 -2**63 2**63 2**64 10**40 1.5 nan".split(),
    *"1j 'x' b'x' () [] {} object() int np.integer np.float16 np.dtype('O') [None] [[]]".split(),
    *"(2**40,2**40) (0,2**62,4) (-1,-1) (0,0) (1,)*65 (None,)*64 (...,...) ((1,),) [1,[2]]".split(),
    *"slice(0,1,0) slice(2**70) slice(1.5) slice(None,None,-2**63)".split(),
    "slice(-2**63, 2**63, 2**57)",
    *"np.uint64(2**64-1) np.int8(-128) np.True_ np.timedelta64(1) [2**63] [-2**63] [0]*600".split(),
    *"np.array([2**62]) np.array([-2**63]) np.array([True]) np.array([1.0]) np.array(1)".split(),
    "type('Index', (), {'__index__': lambda self: 2**70})()",
    "type('Index', (), {'__index__': lambda self: 1 // 0})()",
    "type('Pretender', (), {'__class__': numpy.dtype, '__slots__': ()})()",
]
USES = """
r = a[w]; r = a[0, w]; r = a[w:]; r = a[::w]; a[w] = 1; a[0] = w; a[:] = w; a[[0]] = w
r = a.reshape(w); r = a.reshape(w, -1); r = a.transpose(w); r = a.transpose(w, 0); r = a.sum(w)
r = a.mean(axis=w); r = a.max(keepdims=w); r = a.astype(w); r = np.asarray(a, w); r = a + w
r = np.add(a, a, w); r = a @ w; r = np.where(a > 0, a, w); r = np.concatenate([a, w])
r = np.zeros(2, w); r = np.zeros((0, w)); r = np.zeros(w, 'V0').shape
r = np.zeros((w, 2**59)).shape
"""


def programs():
    for use in USES.strip().replace("\n", ";").split(";"):
        for wrong in WRONG:
            for shape in ((), 5, (2, 3), (0, 2)):
                yield f"a = make('d', {shape}); w = {wrong}; {use.strip()}"


if __name__ == "__main__":
    compare(programs(), most_errors=0.9)
