"""What the package raises."""


class Error(Exception):
    """The base of rnnc's exceptions."""

    __module__ = "rnnc"


class CompileError(Error):
    """The model or an option is refused. The text is the compiler's message."""

    __module__ = "rnnc"


class LoadError(Error):
    """A folder holds no model that this process can run."""

    __module__ = "rnnc"


class RunError(Error, ValueError):
    """A call or a saved state is refused. The state of every stream is then as it was."""

    __module__ = "rnnc"


class ExportError(Error):
    """A PyTorch or Keras model cannot be exported, or its export computes something else."""

    __module__ = "rnnc"


class CompileWarning(UserWarning):
    """The model compiles, but may not do what its author meant."""

    __module__ = "rnnc"
