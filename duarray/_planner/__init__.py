"""From the structure of the tape to kernels. Nothing here sees data, memory or a device.

`dataflow` links reads to writes, `postpone` picks what stays on the tape, `schedule` puts the rest
into kernels, `lowering` writes their steps, and `plan` ties those together.
"""
