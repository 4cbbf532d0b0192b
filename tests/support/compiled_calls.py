"""Everyday calls into libraries whose compiled code wants a real array. Each takes a `Data`."""

import collections
import dataclasses
import io
import pickle
import tempfile
import types

import cv2
import duckdb
import jax
import jax.numpy as jnp
import netCDF4
import numba
import numpy
import orjson
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pydantic
import sympy
import xarray as xr
import xgboost
from scipy import integrate, optimize, sparse, spatial
from scipy.sparse import csgraph
from scipy.sparse.linalg import factorized, spilu, splu
from sklearn import tree

from library_calls import assigned, filled, stored, through_a_file


def grey(d):
    return d.rgb.max(axis=2)


def corners(d):
    return d.np.array([[1, 1], [9, 2], [10, 8], [2, 9]]) * 1


def tracked(d):
    kalman = cv2.KalmanFilter(2, 1)
    kalman.transitionMatrix = d.np.array([[1, 1], [0, 1]], "f4")
    kalman.measurementMatrix = d.np.eye(1, 2, dtype="f4")
    kalman.predict()
    return kalman.correct(d.np.ones((1, 1), "f4") * 3)


def drawn_on_itself(d):
    canvas = d.np.zeros((12, 12), "u1")
    before = canvas + 1
    return cv2.circle(canvas, (5, 5), 3, 9, -1) is canvas, canvas * 2, before


OPENCV = {
    "cvtColor": lambda d: cv2.cvtColor(d.rgb, cv2.COLOR_BGR2HSV),
    "a reversed view": lambda d: cv2.resize(d.rgb[::-1, :, ::-1], (5, 7)),
    "dst": lambda d: filled(d.rgb * 0, lambda out: cv2.blur(d.rgb, (3, 3), dst=out)),
    "drawing": drawn_on_itself,
    "drawing on a part": lambda d: filled(d.rgb, lambda a: cv2.line(a[2:9], (0, 0), (9, 5), 7)),
    "fillPoly": lambda d: cv2.fillPoly(grey(d), [corners(d).astype("i4")], 3),
    "merge": lambda d: cv2.merge((grey(d), d.rgb[..., 0] // 2)),
    "calcHist": lambda d: cv2.calcHist([d.rgb], [0], None, [8], [0, 256]),
    "inRange": lambda d: cv2.inRange(d.rgb, d.np.array([0, 50, 50]), d.np.array([200, 255, 255])),
    "mask": lambda d: cv2.bitwise_and(d.rgb, d.rgb, mask=(grey(d) > 99).astype("u1")),
    "findHomography": lambda d: cv2.findHomography(corners(d) * 1.0, corners(d) * 2.0)[0],
    "imencode": lambda d: cv2.imdecode(d.np.array(cv2.imencode(".png", d.rgb)[1]), 1),
    "a method": lambda d: cv2.createCLAHE().apply(grey(d)),
    "a matcher": lambda d: [m.trainIdx for m in cv2.BFMatcher().match(*[d.table.astype("f")] * 2)],
    "a submodule": lambda d: cv2.dnn.blobFromImage(d.rgb, 1 / 255),
    "attributes": tracked,
    "UMat": lambda d: cv2.UMat(d.rgb).get(),
}

Pair = collections.namedtuple("Pair", "left right")


@numba.njit
def scaled_in_place(x, by):
    for i in range(len(x)):
        x[i] *= by
    return x


@numba.njit
def first_of_each(arrays):
    return arrays[0][0] + arrays[1][0]


def through_numba(d):
    before = d.t + 1
    return scaled_in_place(d.t, 3.0) is d.t, scaled_in_place(d.y[::2], 2.0), d.t + d.y, before


def global_names(d):
    def body(v):
        total = np.zeros(3, np.float32)  # noqa: F821 - given below
        return total + norm(v) * weights[:3] + np.linalg.norm(sqrt(v)) * np.pi  # noqa: F821

    names = {"np": d.np, "norm": d.np.linalg.norm, "sqrt": d.np.sqrt, "weights": d.y}
    return numba.njit(types.FunctionType(body.__code__, names))(d.t)


def random_draws(d):
    np = d.np
    return numba.njit(lambda n: (np.random.seed(1), np.random.rand(n))[1])(4)


def in_parallel(d):
    np = d.np

    @numba.njit(parallel=True)
    def squares(x):
        out = np.empty(len(x))
        for i in numba.prange(len(x)):
            out[i] = x[i] ** 2
        return out

    return squares(d.y)


def adding_one(x, out):
    for i in range(len(x)):
        out[i] = x[i] + 1


NUMBA = {
    "writes": through_numba,
    "tuples": lambda d: [first_of_each(each) for each in ((d.t, d.y), Pair(d.y, d.y))],
    "typed list": lambda d: first_of_each(numba.typed.List([d.t, d.y])),
    "typeof": lambda d: [numba.typeof(x) for x in (d.table, d.table.T, d.mask[::2])],
    "names": global_names,
    "random": random_draws,
    "parallel": in_parallel,
    "vectorize": lambda d: numba.vectorize(lambda a, b: a * b + 1)(d.t, d.y),
    "guvectorize": lambda d: filled(
        d.table * 0, lambda out: numba.guvectorize("(n)->(n)")(adding_one)(d.table, out)
    ),
}


def in_object_mode(d):
    def body(v):
        with numba.objmode(total="float64[:]"):
            total = np.cumsum(v)  # noqa: F821 - given below
        return total * 2

    return numba.njit(types.FunctionType(body.__code__, {"np": d.np, "numba": numba}))(d.t)


def overloaded(d):
    np = d.np
    numba.extending.overload(np.polyval)(lambda p, x: lambda p, x: p[0] * x + p[1])
    return numba.njit(lambda p: np.polyval(p, 2.0))(d.y)


NUMBA |= {
    "stencil": lambda d: numba.stencil(lambda a: a[-1] + a[1])(d.y),
    "objmode": in_object_mode,
    "overload": overloaded,
}


def boosted(d, **options):
    data = xgboost.DMatrix(d.table, d.y, **options)
    return xgboost.train({"nthread": 1}, data, 2)


XGBOOST = {
    "regressor": lambda d: (
        xgboost.XGBRegressor(n_estimators=2, n_jobs=1)
        .fit(d.table, d.y, sample_weight=d.t, eval_set=[(d.table, d.y)], verbose=False)
        .predict(d.table[::-1])
    ),
    "DMatrix": lambda d: boosted(d, weight=d.t).predict(xgboost.DMatrix(d.table.astype("f"))),
    "inplace_predict": lambda d: boosted(d).inplace_predict(d.np.asfortranarray(d.table)),
}


def polars_frame(d):
    return pl.DataFrame({"t": d.t, "y": d.y, "label": d.labels})


POLARS = {
    "Series": lambda d: [pl.Series(x).to_list() for x in (d.y[::2], d.mask, d.table, d.rgb[0, 0])],
    "matrix": lambda d: pl.DataFrame(d.table, schema=list("abc")).rows(),
    "from_numpy": lambda d: pl.from_numpy(d.table.T).rows(),
    "text and dates": lambda d: pl.DataFrame(
        {"s": d.np.where(d.mask, "a", "bc"), "d": d.order.astype("M8[D]")}
    ).rows(),
    "with_columns": lambda d: polars_frame(d).with_columns(z=d.y * 2, w=pl.col("t") + d.t).rows(),
    "filter": lambda d: polars_frame(d).filter(d.mask).rows(),
    "rows": lambda d: polars_frame(d)[d.order].rows(),
    "is_in": lambda d: polars_frame(d).filter(pl.col("label").is_in(d.order[:3])).rows(),
    "arithmetic": lambda d: (pl.Series(d.t) * d.y + d.np.sqrt(pl.Series(d.t))).to_list(),
    "scatter": lambda d: pl.Series(d.t).scatter(d.order[:4], d.y[:4]).to_list(),
    "list of rows": lambda d: pl.Series(list(d.table)).to_list(),
    "map_elements": lambda d: pl.Series(d.t).map_elements(lambda v: d.y[:2] * v).to_list(),
    "map_batches": lambda d: (
        polars_frame(d).select(pl.col("t").map_batches(d.np.cumsum, pl.Float64)).rows()
    ),
}


def nested_column(d):
    return pd.DataFrame({"n": range(3), "vector": list(d.table[:3])})


ARROW = {
    "array": lambda d: [pa.array(x).to_pylist() for x in (d.y[::2], d.mask, d.order.astype("U2"))],
    "type and mask": lambda d: pa.array(d.order, pa.int16(), mask=d.mask).to_pylist(),
    "from_pandas": lambda d: pa.array(d.np.where(d.mask, d.np.nan, 1), from_pandas=True).null_count,
    "list of rows": lambda d: pa.array(list(d.table)).to_pylist(),
    "chunked_array": lambda d: pa.chunked_array([d.t, d.y]).to_pylist(),
    "record_batch": lambda d: pa.record_batch([d.t, d.mask], ["t", "m"]).to_pylist(),
    "from_pylist": lambda d: pa.Table.from_pylist([{"v": row} for row in d.table]).to_pylist(),
    "FixedSizeListArray": lambda d: pa.FixedSizeListArray.from_arrays(d.y, 4).to_pylist(),
    "Tensor": lambda d: pa.Tensor.from_numpy(d.table).to_numpy(),
    "take and filter": lambda d: pa.table({"t": d.t}).take(d.order).filter(d.mask).to_pylist(),
    "compute": lambda d: pc.add(d.t, d.y).to_pylist(),
    "object column": lambda d: pa.Table.from_pandas(nested_column(d)).to_pylist(),
    "Parquet": lambda d: through_a_file(nested_column(d).to_parquet, pq.read_table).to_pylist(),
    "pandas": lambda d: pd.Series(d.y, dtype="float64[pyarrow]").where(d.mask, d.t),
    "pickle": lambda d: pickle.loads(pickle.dumps(pa.table({"t": d.t}))).to_pylist(),
}

S = sympy.Symbol("s")
SYMPY = {
    "symbol and array": lambda d: [
        str(x.tolist()) for x in (S + d.order, d.order * S, S / d.t[1:])
    ],
    "one element": lambda d: str((S * d.t[1:2]).tolist()),
    "Matrix": lambda d: sympy.Matrix(d.order[:4].reshape(2, 2)).det(),
    "Matrix product": lambda d: str(sympy.eye(3) * S @ d.order[:3]),
    "sympify": lambda d: [sympy.sympify(x) for x in (d.order, d.order[3, ...])],
    "lambdify": lambda d: sympy.lambdify(S, sympy.Max(S, 2) * S)(d.y),
    "lambdify with the module": lambda d: sympy.lambdify(S, sympy.sqrt(S), d.np)(d.t),
}


def in_netcdf(d, use):
    with netCDF4.Dataset("unwritten.nc", "w", diskless=True) as file:
        file.createDimension("t", len(d.t))
        variable = file.createVariable("y", "f8", ("t",))
        variable[:] = d.y
        return numpy.array(use(variable))


def through_netcdf(dataset):
    with tempfile.TemporaryDirectory() as folder:
        dataset.to_netcdf(f"{folder}/data.nc", engine="netcdf4")
        return xr.load_dataarray(f"{folder}/data.nc")


NETCDF = {
    "store": lambda d: in_netcdf(d, lambda v: v[:]),
    "by index": lambda d: in_netcdf(d, lambda v: v[d.np.arange(0, 9, 2)]),
    "store by mask": lambda d: in_netcdf(d, lambda v: assigned(v, d.mask, d.t[d.mask])[:]),
    "attribute": lambda d: in_netcdf(d, lambda v: (setattr(v, "ends", d.t[:2]), v.ends)[1]),
    "num2date": lambda d: [str(x) for x in netCDF4.num2date(d.order, "days since 2000-01-01")],
    "xarray": lambda d: through_netcdf(d.labelled.assign_attrs(ends=d.t[:2]) * 2),
}

JAX = {
    name: lambda d, call=call: numpy.asarray(call(d))
    for name, call in {
        "array": lambda d: jnp.array([d.t, d.y]),
        "function": lambda d: jnp.where(d.mask, d.t, jnp.sum(d.y)),
        "operators": lambda d: d.t * jnp.ones(48) + d.y,
        "index": lambda d: jnp.arange(48).at[d.order[:5]].set(d.labels[:5])[d.mask],
        "jit": lambda d: jax.jit(lambda p: p["a"] @ p["b"])({"a": d.y, "b": d.table}),
        "grad": lambda d: jax.grad(lambda w, x: jnp.sum((x @ w) ** 2))(d.t[:3], d.table),
        "vmap": lambda d: jax.vmap(jnp.dot)(d.table, d.table),
        "closure": lambda d: jax.jit(lambda x: jax.lax.add(x, d.y.astype("f")) * d.t)(d.t),
        "scan": lambda d: jax.lax.scan(lambda c, x: (c + x, c), 0.0, d.t)[1],
        "device_put": lambda d: jax.device_put(d.table.T),
    }.items()
}


def query_of_variables(d):
    columns, matrix = {"t": d.t, "label": d.labels}, d.table.T  # noqa: F841 - the queries name them
    grouped = duckdb.sql("select label, max(t) from columns group by 1 order by 1").fetchall()
    return grouped, duckdb.connect().execute("select * from matrix").fetchall()


def registered(value):
    return duckdb.connect().register("data", value).sql("select * from data").fetchall()


DUCKDB = {
    "variables": query_of_variables,
    "list of arrays": lambda d: registered([d.t, d.order]),
    "DataFrame": lambda d: registered(d.frame),
    "object column": lambda d: registered(nested_column(d)),
    "function": lambda d: (
        duckdb.connect()
        .create_function("f", lambda v: d.t[:2] * v, ["DOUBLE"], "DOUBLE[]")
        .sql("select f(2)")
        .fetchall()
    ),
    "parameter": lambda d: duckdb.execute("select ?::double[]", [d.t[:3]]).fetchall(),
}


@dataclasses.dataclass
class Holder:
    values: object


def as_json(value, **options):
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY, **options)


def validated(d):
    class Model(pydantic.BaseModel, arbitrary_types_allowed=True):
        values: d.np.ndarray

    return Model(values=d.t).values


def switched_midway(d):
    settings = optimize.OptimizeResult(weights=d.t, push=0.0)

    def slope(y, t, given):
        settings.push = float(t > 1)
        return [given.push * given.weights[8]]

    return integrate.odeint(slope, [0.0], [0, 3], args=(settings,), hmax=0.1)


def shuffled(d, shuffle):
    numpy.random.seed(0)
    shuffle(d.table)
    return d.table


OTHERS = {
    "scipy args of a callback": switched_midway,
    "sklearn tree": lambda d: (
        tree.DecisionTreeRegressor(random_state=0)
        .fit(d.table, d.y)
        .tree_.apply(d.table.astype("f"))
    ),
    "pandas scalars": lambda d: [
        pd.Timedelta("1s") / (d.order + 1).astype("m8[s]"),
        pd.Timedelta("1s") * d.order,
        pd.Timestamp("1970-01-09") > d.order.astype("M8[D]"),
        str([pd.NA * d.t, d.t + pd.NA]),
    ],
    "pandas apply": lambda d: pd.Series(d.y).apply(lambda v: d.np.where(v > 2, 1, 0)),
    "pandas to_json": lambda d: nested_column(d).to_json(),
    "pandas objects": lambda d: [
        pd.isna(d.np.array(["a", None])),
        pd.Series(["a"], dtype=object) == d.np.array(["a"], object),
    ],
    "real NumPy's shuffle": lambda d: shuffled(d, numpy.random.shuffle),
    "real NumPy's generator": lambda d: [
        shuffled(d, numpy.random.default_rng(d.order).shuffle),
        numpy.random.default_rng(0).random(out=d.t) + d.t,
    ],
    "orjson nested": lambda d: as_json([d.table, {"m": d.mask}, Holder(d.rgb)]),
    "orjson with a default": lambda d: as_json([d.t, io.BytesIO], default=repr),
    "pydantic": validated,
    "h5py read_direct": lambda d: stored(d.y, lambda s: (s.read_direct(d.t), d.t * 1)),
    "h5py write_direct": lambda d: stored(d.y, lambda s: (s.write_direct(d.t), s[...])),
    "scipy splu": lambda d: splu(sparse.csc_array(d.square)).solve(d.table[:12], "T"),
    "scipy spilu": lambda d: spilu(sparse.csc_array(d.square)).solve(d.y[:12]),
    "scipy factorized": lambda d: factorized(sparse.csc_array(d.square))(d.y[:12]),
    "scipy csgraph": lambda d: csgraph.dijkstra(d.np.abs(d.square), indices=d.labels[:2]),
    "scipy cKDTree": lambda d: spatial.cKDTree(d.table).query_ball_point(d.table[0], d.t[9]),
    "scipy Delaunay": lambda d: spatial.Delaunay(d.table).find_simplex(d.table / 2),
}

LIBRARIES = {
    "opencv": OPENCV,
    "numba": NUMBA,
    "xgboost": XGBOOST,
    "polars": POLARS,
    "arrow": ARROW,
    "sympy": SYMPY,
    "netcdf": NETCDF,
    "jax": JAX,
    "duckdb": DUCKDB,
}
CALLS = OTHERS | {
    f"{library} {name}": call
    for library, calls in LIBRARIES.items()
    for name, call in calls.items()
}
