# To a type checker our arrays are NumPy's, so a typed program needs no change but its import.

from numpy import *  # noqa: F403

from duarray import array_api as array_api
from duarray import cuda as cuda
from duarray import dask as dask
from duarray._kernels.cuda_source import ElementwiseKernel as ElementwiseKernel
from duarray._kernels.cuda_source import RawKernel as RawKernel
from duarray._kernels.cuda_source import ReductionKernel as ReductionKernel
from duarray._kernels.fusing import fuse as fuse
from duarray._kernels.parallel import data_parallel as data_parallel
from duarray._memory.buffer import SyncState as SyncState
from duarray._memory.devices import Device as Device
from duarray._namespace.array import duarray as duarray
from duarray._namespace.placement import asnumpy as asnumpy
from duarray._namespace.placement import device as device
from duarray._namespace.placement import prefetch as prefetch
from duarray._namespace.placement import synchronize as synchronize
from duarray._namespace.profile import profile as profile
