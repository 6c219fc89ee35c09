"""The kernels of an installed CLBlast: `clblast:NAME` is the module NAME of this package."""
