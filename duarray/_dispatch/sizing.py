"""How the core judges a call from its arguments alone, before any of our Python has loaded.

It gives NumPy the work that is too small for our version to pay, and with no device running, the
work that our version would only hand back. A rule decides speed, never values, with one exception:
`readers` must not count a positional argument that the function may write.
"""

from __future__ import annotations

from duarray._native.core import Rule

ALL = 64  # for `readers`: it writes to nothing but a keyword such as `out`
SCAN_COST, SORT_COST = 4, 32  # for each element, in cheap operations
TAKING_VALUES_OUT = "save savez savez_compressed savetxt array2string array_repr array_str"

# A name that starts with a dot is a method, and one that starts with a star is a function as well.
_GROUPS = {
    # Views and descriptions
    Rule("nothing", ALL): """
        *transpose *swapaxes *squeeze *diagonal *reshape *ravel matrix_transpose real imag moveaxis
        rollaxis expand_dims atleast_1d atleast_2d atleast_3d flip fliplr flipud rot90 split
        array_split hsplit vsplit dsplit unstack broadcast_to linalg.diagonal einsum_path
        linalg.matrix_transpose shares_memory may_share_memory shape ndim size result_type can_cast
        common_type iscomplexobj isrealobj
    """,
    Rule("nothing"): ".view",
    # NumPy's views of these kinds hide whose memory they are, which would keep it off the tape.
    Rule(heavy=True): """
        from_dlpack broadcast_arrays lib.stride_tricks.as_strided
        lib.stride_tricks.sliding_window_view
    """,
    # Creation
    Rule(readers=ALL, converts=True): "array asarray asanyarray ascontiguousarray asfortranarray",
    Rule("shape", ALL, for_devices=True, cost=1): "empty zeros ones full",
    Rule(readers=ALL, for_devices=True, cost=1): "empty_like zeros_like ones_like full_like",
    Rule("range", ALL, for_devices=True, cost=1): "arange",
    Rule("counts", ALL): """
        logspace geomspace indices fromfunction mgrid ogrid fft.fftfreq fft.rfftfreq
    """,
    Rule("counts", ALL, for_devices=True): "linspace tile *repeat",
    Rule("square", ALL, for_devices=True): "eye identity tri tril_indices triu_indices",
    Rule("outer", 2): "outer linalg.outer kron ufunc.outer",
    Rule("outer", ALL): "meshgrid ix_",
    # Work that fuses
    Rule("broadcast", ALL): "where isclose allclose array_equal array_equiv select",
    Rule("broadcast", 3): "*clip",
    Rule("broadcast"): "copyto putmask",
    Rule(readers=ALL): """
        *copy *astype .flatten r_ c_ vstack hstack dstack column_stack append diff block delete
        insert roll resize fft.fftshift fft.ifftshift tril triu diag diagflat vander angle sinc
        polyval isreal iscomplex real_if_close gradient ediff1d trapezoid average cross piecewise
        linalg.cross linalg.trace unravel_index ravel_multi_index
        tril_indices_from triu_indices_from diag_indices_from
    """,
    Rule(readers=2): """
        *var *std nanvar nansum nanprod nanmean nanstd nanargmin nanargmax *round around
        concatenate stack
    """,
    Rule(readers=2, one_pass=True): """
        *sum *prod *mean *min *max amin amax ptp nanmin nanmax *trace ufunc.reduce
    """,
    Rule(readers=ALL, one_pass=True): "pad linalg.norm linalg.vector_norm linalg.matrix_norm",
    Rule(readers=2, one_pass=True, stops_early=True): "*any *all *argmin *argmax",
    Rule(readers=1): "isposinf isneginf nan_to_num .conj .conjugate",
    Rule(): ".fill fill_diagonal",
    Rule("index", 3): "*take take_along_axis .__getitem__",
    Rule("product", 2, one_pass=True, cost=1): """
        matmul matvec vecmat vecdot *dot vdot inner tensordot linalg.tensordot linalg.matmul
        linalg.vecdot
    """,
    Rule("outer", ALL, cost=1): "einsum",
    Rule("resized", 4): """
        fft.fft fft.fftn fft.fft2 fft.ifft fft.ifftn fft.ifft2 fft.rfft fft.rfftn fft.rfft2
        fft.irfft fft.irfftn fft.irfft2 fft.hfft fft.ihfft
    """,
    # A device's library
    Rule(readers=2, for_devices=True, cost=SCAN_COST): """
        flatnonzero argwhere *nonzero *compress extract *choose count_nonzero bincount *cumsum
        *cumprod cumulative_sum cumulative_prod nancumsum nancumprod ufunc.accumulate
    """,
    Rule("index", for_devices=True): "*put place put_along_axis ufunc.at .__setitem__",
    Rule(for_devices=True, cost=SORT_COST): ".sort_in_place .partition_in_place .__imatmul__",
    Rule(readers=ALL, for_devices=True, cost=SORT_COST): """
        sort *argsort partition *argpartition lexsort sort_complex digitize interp histogram
        histogram_bin_edges histogramdd histogram2d unique unique_all unique_counts unique_inverse
        unique_values isin intersect1d setxor1d union1d setdiff1d cov corrcoef linalg.solve
        linalg.inv linalg.det linalg.slogdet linalg.cholesky linalg.qr linalg.eigh linalg.eigvalsh
        linalg.svd linalg.lstsq linalg.svdvals linalg.pinv linalg.matrix_rank linalg.tensorsolve
        linalg.tensorinv linalg.multi_dot linalg.matrix_power polyfit
    """,
    Rule("index", ALL, for_devices=True, cost=SORT_COST): "*searchsorted",
    Rule(readers=2, for_devices=True, cost=SORT_COST): """
        median quantile percentile nanmedian nanquantile nanpercentile
    """,
    Rule("outer", ALL, for_devices=True, cost=1): "convolve correlate",
    Rule(readers=ALL, for_devices=True, cost=0): TAKING_VALUES_OUT,
}


def _paths(name: str) -> list[str]:
    method = f"ndarray.{name[1:]}"
    return [name[1:], method] if name[0] == "*" else [method] if name[0] == "." else [name]


IMPLEMENTED = {
    path: rule for rule, names in _GROUPS.items() for name in names.split() for path in _paths(name)
}
FALLBACK = Rule(for_devices=True, cost=0, falls_back=True)
VALUES = Rule("nothing", ALL, gives_values=True)


def rule_for(path: str) -> Rule:
    return IMPLEMENTED.get(path, FALLBACK)
