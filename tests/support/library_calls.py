"""Everyday calls into other libraries. Each takes a `Data`, with the arrays of either module."""

import io

import h5py
import numpy
import pandas as pd
import scipy.cluster.vq
import scipy.sparse.linalg
import xarray as xr
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
from scipy import (
    fft,
    integrate,
    interpolate,
    linalg,
    ndimage,
    optimize,
    signal,
    sparse,
    spatial,
    special,
    stats,
)
from scipy.io import loadmat, savemat, wavfile
from sklearn import (
    cluster,
    decomposition,
    ensemble,
    linear_model,
    metrics,
    model_selection,
    neighbors,
    pipeline,
    preprocessing,
    svm,
    tree,
)

N = 48


class Data:
    """Each array is the result of an op, so a large one is still pending when a library gets it."""

    def __init__(self, np):
        rng = numpy.random.default_rng(0)
        self.np = np
        self.t = np.arange(N) / 8
        self.y = self.t * self.t / 4 + np.array(rng.normal(size=N))
        self.table = np.array(rng.normal(size=(N, 3))) * 2
        self.square = np.array(rng.normal(size=(12, 12))) + 6 * np.eye(12)
        self.labels = np.arange(N) % 3
        self.order = np.arange(N) * 7 % N
        self.mask = self.y > 2
        self.rgb = (np.arange(12 * 16 * 3).reshape(12, 16, 3) * 5).astype(np.uint8)

    @property
    def frame(self):
        return pd.DataFrame({"t": self.t, "y": self.y, "label": self.labels})

    @property
    def labelled(self):
        return xr.DataArray(self.table, dims=("t", "k"), coords={"t": self.t})


def drawn(draw, **options):
    """The pixels of a figure."""
    figure = Figure((1, 1), 48)
    axes, canvas = figure.add_axes((0, 0, 1, 1), **options), FigureCanvasAgg(figure)
    axes.set_axis_off()
    draw(axes)
    canvas.draw()
    return numpy.array(canvas.buffer_rgba())


def stored(data, read=lambda dataset: dataset[...], **options):
    with h5py.File(io.BytesIO(), "w") as file:
        return read(file.create_dataset("data", data=data, **options))


def through_a_file(write, read):
    file = io.BytesIO()
    write(file)
    file.seek(0)
    return read(file)


def assigned(container, key, value):
    container[key] = value
    return container


def filled(out, fill):
    fill(out)
    return out


def model(np):
    return lambda t, a, b: a * np.square(t) + b * np.ones_like(t)


def rosenbrock(np):
    return lambda p: np.sum(10 * (p[1:] - p[:-1] ** 2) ** 2 + (1 - p[:-1]) ** 2)


def decay(d):
    return lambda t, state: d.np.negative(state) * d.t[:12]


def minimized(d, method):
    options = {"maxfun": 40} if method == "TNC" else {"maxiter": 3}
    return optimize.minimize(rosenbrock(d.np), d.t[:8], method=method, options=options).x


SCIPY = {
    "curve_fit": lambda d: optimize.curve_fit(model(d.np), d.t, d.y, d.np.ones(2))[0],
    "curve_fit bounded": lambda d: optimize.curve_fit(model(d.np), d.t, d.y, bounds=(-9, 9))[0],
    **{
        f"minimize {method}": lambda d, method=method: minimized(d, method)
        for method in ("BFGS", "L-BFGS-B", "Nelder-Mead", "SLSQP", "TNC", "CG")
    },
    "minimize with a gradient": lambda d: (
        optimize.minimize(
            lambda p: (d.np.sum((p - d.t) ** 2), 2 * (p - d.t)), d.y, jac=True, method="L-BFGS-B"
        ).x
    ),
    "least_squares with a Jacobian": lambda d: (
        optimize.least_squares(
            lambda p: d.table @ p - d.y, d.t[:3], lambda p: d.table, method="lm"
        ).x
    ),
    "SLSQP with a constraint": lambda d: (
        optimize.minimize(
            lambda p: p @ p,
            d.y[:12],
            jac=lambda p: 2 * d.np.array(p),
            constraints={"type": "eq", "fun": lambda p: (d.square[:2] * p).sum(1) - 1},
        ).x
    ),
    "root": lambda d: optimize.root(lambda p: (d.square @ p - 1, d.square), d.t[:12], jac=True).x,
    "eigsh": lambda d: sparse.linalg.eigsh(d.square + d.square.T, 2, v0=d.y[:12])[0],
    "least_squares": lambda d: optimize.least_squares(lambda p: p[0] * d.t - d.y, d.np.ones(1)).x,
    "fsolve": lambda d: optimize.fsolve(lambda p: d.square @ p - d.t[:12], d.np.ones(12)),
    "brentq": lambda d: optimize.brentq(lambda c: d.np.mean(d.y - c), -50, 50),
    "linprog": lambda d: optimize.linprog(d.t[1:13], -d.square, -d.np.ones(12)).x,
    "nnls": lambda d: optimize.nnls(d.table, d.y),
    "linear_sum_assignment": lambda d: optimize.linear_sum_assignment(d.square),
    **{
        f"solve_ivp {method}": lambda d, method=method: (
            integrate.solve_ivp(decay(d), (0, 1), d.y[:12], method, d.t[:8]).y
        )
        for method in ("RK45", "BDF", "LSODA")
    },
    "odeint": lambda d: integrate.odeint(decay(d), d.y[:12], d.t[:8], tfirst=True),
    "quad": lambda d: integrate.quad(lambda s: d.np.sum(d.t * s), 0, 1)[0],
    "simpson": lambda d: integrate.simpson(d.y, x=d.t),
    "cumulative_trapezoid": lambda d: integrate.cumulative_trapezoid(d.y, d.t),
    "CubicSpline": lambda d: interpolate.CubicSpline(d.t, d.y)(d.t / 2),
    "interp1d": lambda d: interpolate.interp1d(d.t, d.y)(d.t / 2),
    "griddata": lambda d: interpolate.griddata(d.table[:, :2], d.y, d.table[:, 1:] / 2),
    "RegularGridInterpolator": lambda d: interpolate.RegularGridInterpolator(
        (d.t[:12], d.t[:12]), d.square
    )(d.np.abs(d.table[:, :2]) / 9),
    "solve": lambda d: linalg.solve(d.square, d.y[:12]),
    "lu_solve": lambda d: linalg.lu_solve(linalg.lu_factor(d.square), d.y[:12]),
    "eigh": lambda d: linalg.eigh(d.square + d.square.T, eigvals_only=True),
    "svd": lambda d: linalg.svd(d.table, full_matrices=False),
    "expm": lambda d: linalg.expm(d.square / 9),
    "dgemm": lambda d: linalg.blas.dgemm(1, d.square, d.square.T),
    "fft": lambda d: fft.ifft(fft.fft(d.y) * d.t),
    "dct": lambda d: fft.dctn(d.square),
    "gaussian_filter": lambda d: ndimage.gaussian_filter(d.square, 1),
    "filter into output": lambda d: filled(
        d.square * 0, lambda out: ndimage.uniform_filter(d.square, 3, output=out)
    ),
    "generic_filter": lambda d: ndimage.generic_filter(d.square, d.np.ptp, 2),
    "label": lambda d: ndimage.label(d.square > 0),
    "map_coordinates": lambda d: ndimage.map_coordinates(d.square, d.table[:, :2].T),
    "filtfilt": lambda d: signal.filtfilt(*signal.butter(2, 0.2), d.y),
    "sosfilt": lambda d: signal.sosfilt(d.np.array(signal.butter(4, 0.2, output="sos")), d.y),
    "fftconvolve": lambda d: signal.fftconvolve(d.y, d.t[:9]),
    "convolve2d": lambda d: signal.convolve2d(d.square, d.table[:3]),
    "find_peaks": lambda d: signal.find_peaks(d.y, height=d.t)[0],
    "welch": lambda d: signal.welch(d.y, nperseg=16),
    "csr from triples": lambda d: sparse.csr_array((d.y, (d.order, d.labels))).toarray(),
    "sparse product": lambda d: sparse.csr_array(d.square) @ d.y[:12],
    "product with sparse": lambda d: d.y[:12] @ sparse.csr_matrix(d.square),
    "sparse rows": lambda d: sparse.csr_array(d.table)[d.mask].toarray(),
    "spsolve": lambda d: sparse.linalg.spsolve(sparse.csc_array(d.square), d.y[:12]),
    "gmres": lambda d: sparse.linalg.gmres(
        sparse.linalg.LinearOperator((12, 12), lambda v: d.square @ v), d.y[:12]
    ),
    "KDTree": lambda d: spatial.KDTree(d.table).query(d.table + 1, 2),
    "cdist": lambda d: spatial.distance.cdist(d.table, d.table[:9]),
    "ConvexHull": lambda d: spatial.ConvexHull(d.table).volume,
    "Rotation": lambda d: spatial.transform.Rotation.from_rotvec(d.table).apply(d.table[::-1]),
    "vq": lambda d: scipy.cluster.vq.vq(d.table, d.table[:3]),
    "erf": lambda d: special.erf(d.y),
    "expit into out": lambda d: filled(d.t * 0, lambda out: special.expit(d.y, out=out)),
    "softmax": lambda d: special.softmax(d.table, axis=1),
    "logsumexp": lambda d: special.logsumexp(d.table, axis=0),
    "norm.pdf": lambda d: stats.norm.pdf(d.y, d.t, 2),
    "ttest_ind": lambda d: tuple(stats.ttest_ind(d.y, d.t)),
    "linregress": lambda d: tuple(stats.linregress(d.t, d.y)),
    "spearmanr": lambda d: tuple(stats.spearmanr(d.t, d.y)),
    "gaussian_kde": lambda d: stats.gaussian_kde(d.y)(d.t),
    "zscore": lambda d: stats.zscore(d.table),
    "binned_statistic": lambda d: stats.binned_statistic(d.t, d.y, d.np.median, 4)[0],
    "savemat": lambda d: through_a_file(lambda f: savemat(f, {"a": d.table}), loadmat)["a"],
    "wavfile": lambda d: through_a_file(lambda f: wavfile.write(f, 8000, d.y), wavfile.read),
}

PANDAS = {
    "Series": lambda d: pd.Series(d.y, d.t),
    "Series without a copy": lambda d: pd.Series(d.y, copy=False).rank(),
    "DataFrame": lambda d: pd.DataFrame(d.table, columns=list("abc")).describe(),
    "DataFrame of columns": lambda d: d.frame.corr(),
    "DataFrame of rows": lambda d: pd.DataFrame(list(d.square)),
    "new column": lambda d: assigned(d.frame, "z", d.y * 2).sort_values("z"),
    "new columns": lambda d: assigned(d.frame, ["a", "b", "c"], d.table).sum(),
    "mask": lambda d: d.frame[d.mask],
    "loc": lambda d: d.frame.loc[d.mask, "y"],
    "store by mask": lambda d: assigned(d.frame["t"].copy(), d.mask, d.y[d.mask]),
    "iloc": lambda d: d.frame.iloc[d.order],
    "take": lambda d: d.frame.take(d.order),
    "Series plus array": lambda d: d.frame["y"] + d.t,
    "array plus Series": lambda d: d.t + d.frame["y"],
    "array times DataFrame": lambda d: d.table * d.frame,
    "array below Series": lambda d: d.t < d.frame["y"],
    "ufunc of a Series": lambda d: d.np.sqrt(d.frame["t"]),
    "mean of a DataFrame": lambda d: d.np.mean(d.frame, axis=0),
    "where of Series": lambda d: d.np.where(d.frame["y"] > 2, d.t, d.frame["y"]),
    "array by Series": lambda d: d.table[d.frame["y"] > 2],
    "dot": lambda d: d.frame.dot(d.table[:3]),
    "groupby": lambda d: d.frame.groupby(d.labels).mean(),
    "groupby agg": lambda d: d.frame.groupby("label")["y"].agg(d.np.median),
    "transform": lambda d: d.frame.groupby("label")["y"].transform(lambda s: d.np.array(s) * 2),
    "apply": lambda d: d.frame.apply(lambda column: d.np.array(column) * 2),
    "rolling": lambda d: pd.Series(d.y).rolling(4).apply(d.np.max, raw=True),
    "where": lambda d: pd.Series(d.y).where(d.mask, d.t),
    "clip": lambda d: pd.Series(d.y).clip(d.t, d.t + 1),
    "set_index": lambda d: d.frame.set_index(d.order).sort_index(),
    "reindex": lambda d: d.frame.reindex(d.order + 3),
    "Index": lambda d: pd.Index(d.order).get_indexer(d.labels),
    "MultiIndex": lambda d: pd.MultiIndex.from_arrays([d.labels, d.order]).to_frame(),
    "merge": lambda d: d.frame.merge(pd.DataFrame({"label": d.order, "z": d.t})),
    "crosstab": lambda d: pd.crosstab(d.labels, d.mask),
    "get_dummies": lambda d: pd.get_dummies(d.labels),
    "Categorical": lambda d: pd.Series(pd.Categorical(d.labels)),
    "from_codes": lambda d: pd.Series(pd.Categorical.from_codes(d.labels, list("abc"))),
    "cut": lambda d: pd.Series(pd.cut(d.y, 4)),
    "cut by edges": lambda d: pd.cut(d.frame["y"], d.np.linspace(-5, 15, 9)),
    "qcut": lambda d: pd.qcut(d.y, 4, labels=False),
    "isin": lambda d: d.frame["label"].isin(d.order[:9]),
    "unique": lambda d: pd.unique(d.labels),
    "factorize": lambda d: pd.factorize(d.order),
    "isna": lambda d: pd.isna(d.np.where(d.mask, d.np.nan, d.y)),
    "to_numeric": lambda d: pd.to_numeric(d.order, downcast="integer"),
    "to_datetime": lambda d: pd.Series(pd.to_datetime(d.order, unit="D")),
    "to_timedelta": lambda d: pd.Series(pd.to_timedelta(d.t, unit="s")),
    "dates": lambda d: pd.Series(d.y, d.order.astype("M8[D]")).resample("W").sum(),
    "strings": lambda d: pd.Series(d.np.where(d.mask, "high", "low")).value_counts(),
    "nullable": lambda d: pd.Series(pd.array(d.order, "Int64")).shift(),
    "quantile": lambda d: d.frame.quantile(d.t[:8]),
    "searchsorted": lambda d: d.frame["t"].searchsorted(d.y),
    "lookup by label": lambda d: pd.Series(d.y, d.t).loc[1:3],
    "alignment": lambda d: pd.Series(d.y, d.order) + pd.Series(d.t),
    "columns by array": lambda d: pd.DataFrame(d.table, d.order, d.t[:3]).loc[7:].stack(),
    "DataFrame without a copy": lambda d: pd.DataFrame(d.table, copy=False).sort_values(0).diff(),
    "DataFrame of one column": lambda d: pd.DataFrame(d.labels).drop_duplicates().shift(),
    "group by a new column": lambda d: d.frame.assign(g=d.order % 5).groupby("g").cumsum(),
    "group by two arrays": lambda d: d.frame.groupby([d.labels, d.mask]).size(),
    "pivot_table": lambda d: d.frame.pivot_table("y", d.labels, d.mask),
    "store by loc": lambda d: filled(d.frame, lambda f: assigned(f.loc, (d.mask, "t"), 0)),
    "store by iloc": lambda d: filled(d.frame, lambda f: assigned(f.iloc, (d.order, 0), d.y)),
    "new index": lambda d: filled(d.frame, lambda f: setattr(f, "index", d.order)).sort_index(),
    "drop": lambda d: d.frame.drop(d.order[:9]),
    "replace": lambda d: d.frame["label"].replace(d.order[:9], d.order[9:18]),
    "sample": lambda d: d.frame.sample(5, weights=d.t, random_state=0),
    "IntervalIndex": lambda d: pd.IntervalIndex.from_breaks(d.t).get_indexer(d.y),
    "from_records": lambda d: pd.DataFrame.from_records(d.table),
    "records": lambda d: pd.DataFrame(d.table.view([(name, float) for name in "abc"])[:, 0]),
    "0-d array": lambda d: pd.Series(d.y[3, ...], range(3)),
    "to_csv": lambda d: d.frame.to_csv(),
}

MATPLOTLIB = {
    name: lambda d, draw=draw: drawn(lambda axes: draw(axes, d))
    for name, draw in {
        "plot": lambda ax, d: ax.plot(d.t, d.table),
        "set_data": lambda ax, d: ax.plot(d.t, d.t)[0].set_data(d.t, d.y),
        "scatter": lambda ax, d: ax.scatter(d.t, d.y, d.order, d.labels),
        "scatter by colours": lambda ax, d: ax.scatter(d.t, d.y, c=d.rgb[:3].reshape(N, 3) / 255),
        "hist": lambda ax, d: ax.hist(d.y, d.t[::4], weights=d.t),
        "hist of columns": lambda ax, d: ax.hist(d.table, 3),
        "hist2d": lambda ax, d: ax.hist2d(d.t, d.y),
        "bar": lambda ax, d: ax.bar(d.t[:9], d.y[:9], 0.1, yerr=d.t[:9]),
        "errorbar": lambda ax, d: ax.errorbar(d.t, d.y, d.t / 4),
        "fill_between": lambda ax, d: ax.fill_between(d.t, d.y, d.t, where=d.mask),
        "boxplot": lambda ax, d: ax.boxplot(d.table),
        "violinplot": lambda ax, d: ax.violinplot(d.table),
        "pie": lambda ax, d: ax.pie(d.t[1:10]),
        "imshow": lambda ax, d: ax.imshow(d.square),
        "imshow of colours": lambda ax, d: ax.imshow(d.rgb),
        "pcolormesh": lambda ax, d: ax.pcolormesh(*d.np.meshgrid(d.t[:12], d.t[:12]), d.square),
        "contourf": lambda ax, d: ax.contourf(d.square, d.t[::6]),
        "tricontour": lambda ax, d: ax.tricontour(d.t, d.y, d.table[:, 0]),
        "quiver": lambda ax, d: ax.quiver(d.square, d.square.T),
        "specgram": lambda ax, d: ax.specgram(d.y, NFFT=16, noverlap=8),
    }.items()
}
MATPLOTLIB["plot_surface"] = lambda d: drawn(
    lambda ax: ax.plot_surface(*d.np.mgrid[:12, :12], d.square), projection="3d"
)


def predicted(estimator, d, target):
    return estimator.fit(d.table, target).predict(d.table[::-1] / 2)


SCIKIT_LEARN = {
    "LinearRegression": lambda d: predicted(linear_model.LinearRegression(), d, d.y),
    "Lasso": lambda d: predicted(linear_model.Lasso(0.1), d, d.y),
    "LogisticRegression": lambda d: predicted(linear_model.LogisticRegression(), d, d.labels),
    "SVC": lambda d: predicted(svm.SVC(), d, d.labels),
    "SVC with a kernel": lambda d: predicted(svm.SVC(kernel=d.np.inner), d, d.labels),
    "KNeighbors": lambda d: predicted(neighbors.KNeighborsClassifier(), d, d.labels),
    "RandomForest": lambda d: predicted(ensemble.RandomForestRegressor(2, random_state=0), d, d.y),
    "sample_weight": lambda d: (
        tree.DecisionTreeClassifier(random_state=0).fit(d.table, d.mask, d.t).predict(d.table)
    ),
    "KMeans": lambda d: cluster.KMeans(3, init=d.table[:3], n_init=1).fit_predict(d.table),
    "DBSCAN": lambda d: cluster.DBSCAN(2).fit_predict(d.table),
    "PCA": lambda d: decomposition.PCA(2).fit_transform(d.table),
    "scaling in place": lambda d: filled(
        d.table, preprocessing.StandardScaler(copy=False).fit_transform
    ),
    "OneHotEncoder": lambda d: (
        preprocessing.OneHotEncoder().fit_transform(d.labels[:, None]).toarray()
    ),
    "LabelEncoder": lambda d: preprocessing.LabelEncoder().fit_transform(d.order * 2),
    "Pipeline": lambda d: predicted(
        pipeline.make_pipeline(preprocessing.FunctionTransformer(d.np.abs), linear_model.Ridge()),
        d,
        d.y,
    ),
    "train_test_split": lambda d: model_selection.train_test_split(
        d.table, d.y, stratify=d.labels, random_state=0
    ),
    "cross_val_score": lambda d: model_selection.cross_val_score(
        linear_model.Ridge(), d.table, d.y, cv=2
    ),
    "GridSearchCV": lambda d: predicted(
        model_selection.GridSearchCV(linear_model.Ridge(), {"alpha": d.t[1:3]}, cv=2), d, d.y
    ),
    "confusion_matrix": lambda d: metrics.confusion_matrix(d.labels, d.order % 3),
    "roc_curve": lambda d: metrics.roc_curve(d.mask, d.t),
    "r2_score": lambda d: metrics.r2_score(d.y, d.t),
    "pairwise_distances": lambda d: metrics.pairwise_distances(d.table, d.table + 1),
}

XARRAY = {
    "mean": lambda d: d.labelled.mean("t"),
    "std": lambda d: d.labelled.std(),
    "arithmetic": lambda d: d.labelled * d.table - d.labelled.max("k"),
    "array times DataArray": lambda d: d.table * d.labelled,
    "ufunc": lambda d: d.np.sqrt(abs(d.labelled)),
    "sel": lambda d: d.labelled.sel(t=d.t[::3]),
    "isel": lambda d: d.labelled.isel(t=d.order),
    "where": lambda d: d.labelled.where(d.labelled > 0).sum("t"),
    "store": lambda d: assigned(d.labelled, {"k": 0}, d.y),
    "groupby": lambda d: d.labelled.assign_coords(g=("t", d.labels)).groupby("g").mean(),
    "rolling": lambda d: d.labelled.rolling(t=3).mean(),
    "coarsen": lambda d: d.labelled.coarsen(t=4).max(),
    "interp": lambda d: d.labelled.interp(t=d.t / 2),
    "concat": lambda d: xr.concat([d.labelled, d.labelled * 2], "k"),
    "dot": lambda d: xr.dot(d.labelled, d.labelled, dim="t"),
    "quantile": lambda d: d.labelled.quantile([0.25, 0.5], "t"),
    "apply_ufunc": lambda d: xr.apply_ufunc(d.np.square, d.labelled),
    "to_dataframe": lambda d: xr.Dataset({"a": d.labelled, "y": ("t", d.y)}).to_dataframe(),
    "repr": lambda d: repr(d.labelled[:2]),
}

H5PY = {
    "create_dataset": lambda d: stored(d.table),
    "compressed view": lambda d: stored(d.table.T, compression="gzip"),
    "booleans": lambda d: stored(d.mask),
    "store": lambda d: stored(d.table, lambda s: assigned(s, numpy.s_[:, 1], d.y)[...]),
    "attribute": lambda d: stored(d.t, lambda s: assigned(s.attrs, "y", d.y)["y"]),
    "store by index": lambda d: stored(d.y, lambda s: assigned(s, d.np.arange(9), d.t[:9])[...]),
    "store by mask": lambda d: stored(d.y, lambda s: assigned(s, d.mask, 0)[...]),
    "array of a dataset": lambda d: stored(d.y, d.np.array) + d.t,
    "mask": lambda d: stored(d.y, lambda s: s[d.mask]),
    "rows by mask": lambda d: stored(d.table, lambda s: s[d.mask, :]),
    "rows by index": lambda d: stored(d.table, lambda s: s[d.np.arange(0, N, 4)]),
}

PILLOW = {
    "fromarray": lambda d: Image.fromarray(d.rgb),
    "fromarray of grey": lambda d: Image.fromarray(d.rgb.max(axis=2)),
    "fromarray of a view": lambda d: Image.fromarray(d.rgb[::-1, ::2, 0]),
    "fromarray of floats": lambda d: Image.fromarray(d.square.astype("f")).resize((5, 5)),
    "fromarray of a mask": lambda d: Image.fromarray(d.square > 0),
    "array of an image": lambda d: d.np.array(Image.fromarray(d.rgb).rotate(90)) // 2,
    "save": lambda d: through_a_file(lambda f: Image.fromarray(d.rgb).save(f, "png"), Image.open),
    "frombytes": lambda d: Image.frombytes("RGB", (16, 12), d.rgb),
    "putdata": lambda d: filled(Image.new("F", (8, 6)), lambda image: image.putdata(d.y)),
    "point": lambda d: Image.fromarray(d.rgb[..., 0]).point(255 - d.np.arange(256)),
}

LIBRARIES = {
    "scipy": SCIPY,
    "pandas": PANDAS,
    "matplotlib": MATPLOTLIB,
    "sklearn": SCIKIT_LEARN,
    "xarray": XARRAY,
    "h5py": H5PY,
    "pillow": PILLOW,
}
CALLS = {
    f"{library} {name}": call
    for library, calls in LIBRARIES.items()
    for name, call in calls.items()
}
