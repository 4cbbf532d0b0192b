# To a type checker our arrays are NumPy's, so a typed program needs no change but its import.

from numpy import *  # noqa: F403

from duarray import array_api as array_api
from duarray import cuda as cuda
from duarray import dask as dask
from duarray._array.array import duarray as duarray
from duarray._devices.streams import prefetch as prefetch
from duarray._devices.transfers import asnumpy as asnumpy
from duarray._devices.transfers import device as device
from duarray._devices.transfers import synchronize as synchronize
from duarray._intent import SyncState as SyncState
from duarray._interop.adapting import adapt as adapt
from duarray._memory.devices import Device as Device
from duarray._profiler.profile import profile as profile
from duarray._user_kernels.cuda_source import ElementwiseKernel as ElementwiseKernel
from duarray._user_kernels.cuda_source import RawKernel as RawKernel
from duarray._user_kernels.cuda_source import ReductionKernel as ReductionKernel
from duarray._user_kernels.fusing import fuse as fuse
from duarray._user_kernels.parallel import data_parallel as data_parallel
