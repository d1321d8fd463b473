"""Records each primitive that Python calls, and runs the record when something needs a result."""

from __future__ import annotations

import contextlib
import re
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import mindspore as ms
from numpy.typing import NDArray

from .._native import Value
from ..command import Error, make_error
from ..library import bytes_of
from ..weights import own_memory
from . import autograd
from .execution import Executor
from .externals import External, layout_of
from .internals import NativeTensor, tag, tag_of, wait
from .memory import DTYPE_NAMES, NUMPY_DTYPES, elements_of, span_of
from .placeholders import Placeholders, without_elements
from .primitives import OldStyle, Primitives, Use
from .server import Server
from .sites import Site, current_site, place_of
from .slicing import slice_for
from .steps import Step, UnrecordableError, tensors_in
from .tags import TAG, fill, made_by_fgc, placeholders_of, rebind
from .trace import AliasError, Trace

if TYPE_CHECKING:
    from .calls import Calls

# These read no elements of a placeholder, so MindSpore may answer at once.
_WITHOUT_ELEMENTS = frozenset(str.split("DType Depend IsConstant Rank Shape Size TensorShape make_range typeof"))
# A number that changes reaches compiled code as a float32 or an int64.
_NEVER_CONSTANT = frozenset([None, "bool", "f64", "u64", "c64", "c128"])
_NO_KERNEL = re.compile(
    "unregistered|Kernel select failed|Create kernelmod|not support|[Uu]nsupported|unexpected kernel"
)


class _Current(threading.local):
    """Who records this thread's calls. Both are None if no one does."""

    calls: Calls | None = None
    recorder: Recorder | None = None

    def use(self, calls: Calls | None) -> None:
        self.calls, self.recorder = calls, calls.recorder if calls else None


current = _Current()


def lacks_kernel(failure: Exception) -> bool:
    return not isinstance(failure, Error) and _NO_KERNEL.search(str(failure)) is not None


def _placed(error: Error, site: Site) -> Error:
    file, line = place_of(site)
    return Error([{**diagnostic, "file": file, "line": line} for diagnostic in error.diagnostics])


def error_at(site: Site, code: str, message: str, advice: str) -> Error:
    return _placed(make_error(code, message, advice), site)


def placeholder(value: Value, template: NDArray[Any]) -> ms.Tensor:
    tensor = NativeTensor.from_numpy(template)
    tag(tensor, TAG, value)
    value.tensor = weakref.ref(tensor)
    return tensor


class Recorder(ms.MsDispatchMode):  # type: ignore[misc]
    """For one thread. If it `is_eager`, MindSpore runs what it can, and fgc runs each of the rest at once."""

    def __init__(self, executor: Executor) -> None:
        self.server, self.placeholders, self.trace = Server(), Placeholders(), Trace()
        self.primitives = Primitives(self.server, self.placeholders)
        self.executor = executor
        self.is_eager = False
        # Starts recording again as now, for a backward pass that comes after the call has returned.
        self.resume: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext
        self.differentiates = False  # Whether MindSpore's own recording for gradients has been switched off for ours.
        # Counts of what has happened, which tell a caller whether its call did more than add steps.
        self.uses = self.writes = self.reads = 0
        self.is_rehearsing = False
        self.filled: list[weakref.ref[Value]] = []
        self._has_kernel: dict[Any, bool] = {}

    def __ms_dispatch__(self, function: Any, arguments: Sequence[Any], named: Any = None) -> Any:
        if current.recorder is not self:
            return function(*arguments)
        if arguments and isinstance(arguments[0], ms.ops.Primitive):
            primitive, name, operands = arguments
            run = OldStyle(primitive)
            return self.apply(name, operands, run, run.attributes())
        return self.apply(function.name, arguments, function)

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """Lets MindSpore work as it does without fgc."""
        before = current.calls
        current.use(None)
        try:
            yield
        finally:
            current.use(before)

    @contextlib.contextmanager
    def rehearsal(self) -> Iterator[None]:
        """Records on a trace that is thrown away. Whatever would run it raises UnrecordableError."""
        before = self.trace, self.reads, self.writes
        self.trace, self.is_rehearsing = Trace(), True
        try:
            yield
        finally:
            (self.trace, self.reads, self.writes), self.is_rehearsing = before, False

    # Recording.

    def apply(
        self,
        name: str,
        arguments: Sequence[Any],
        run: Callable[..., Any] | None = None,
        attributes: Mapping[str, Any] | None = None,
        site: Site | None = None,
    ) -> Any:
        """Gives a primitive's result. `run` has MindSpore compute that from real tensors."""
        self.uses += 1
        use = Use(name, arguments, attributes or {}, run, site or current_site())
        if name in _WITHOUT_ELEMENTS:
            return self._run_in_mindspore(use, is_pure=True)
        if self.is_eager and run and not (self.differentiates and self.primitives.makes_view(use)):
            key = name, *(tensor._dtype for tensor in tensors_in(arguments))
            with contextlib.suppress(_NoKernelError):
                return self._try_in_mindspore(use, key)
        try:
            step, tensors = self.primitives.step_of(use, self.scalar_of)
        except UnrecordableError as cause:
            return self.leave_to_mindspore(use, cause)
        if self.differentiates and autograd.is_needed(self, use, step, tensors):
            return autograd.record(self, use, step, tensors)
        return self.record(step, tensors, use.site)

    def _values_of(self, step: Step, tensors: Sequence[ms.Tensor]) -> list[Value]:
        written = [self.value_of(tensors[position]) for position in step.form.written]
        for value in written:
            self.trace.claim_for_writing(value)
        values = list(map(self.value_of, tensors))  # Any that overlaps those is read as it is now.
        for value in written:
            self.trace.written.add(value.index)
            if isinstance(value, External):
                value.is_written = value.is_weight = self.trace.writes_externals = True
        return values

    def record(self, step: Step, tensors: Sequence[ms.Tensor], site: Site) -> Any:
        try:
            operands = self._values_of(step, tensors)
        except AliasError:
            self.flush(f"{step.form.primitive} uses memory that is written through another tensor", site)
            operands = self._values_of(step, tensors)
        self.writes += bool(step.form.written)
        values = self.trace.add(step, operands, site)
        # In eager mode a view waits for its call to end, since it would lose its gradient on the way out of the hook.
        if (self.is_eager and not step.view) or len(step.templates) < len(values):
            self.flush(f"the shape that {step.form.primitive} gives depends on values", site)
            results = [value.real for value in values]
        else:
            results = list(map(placeholder, values, step.templates))
        return tuple(results) if step.is_tuple else (results or tensors)[0]

    def assign(self, target: ms.Tensor, source: ms.Tensor) -> None:
        """As `set_data` does, this gives the target other memory, and leaves what it had to those who share that."""
        self.writes += 1
        self.pending(source)
        self.trace.forget_spares()
        with self.aside():
            rebind(target, source)

    def value_of(self, tensor: ms.Tensor) -> Value:
        """Raises AliasError if the trace must run first."""
        return self.pending(tensor) or self.trace.external(tensor)

    def pending(self, tensor: ms.Tensor) -> Value | None:
        """What a placeholder stands for. Any other tensor has its elements after this."""
        value = tag_of(tensor, TAG)
        if type(value) is not Value:
            if tensor.init is not None:
                with self.aside():
                    tensor.init_data()
            return None
        if value.trace is self.trace:
            return value
        if value.real is None:
            message = "a tensor has no elements, because the call that was to compute it failed or is on another thread"
            raise error_at(current_site(), "E0102", message, "compute it again, or wait for that call to return")
        fill(tensor, value.real)  # A copy that MindSpore made.
        return None

    def scalar_of(self, tensor: ms.Tensor) -> Any:
        """The value of a tensor of rank 0 that may count as a constant, or None."""
        if tensor._shape or tensor.param_info is not None or self.pending(tensor):
            return None
        if not self.is_eager and tag_of(tensor, TAG) is not None:  # It is a result, and so likely to change.
            return None
        if (self.differentiates and tensor._requires_grad) or DTYPE_NAMES.get(tensor._dtype) in _NEVER_CONSTANT:
            return None
        return None if self.is_stale(tensor) else NativeTensor._item(tensor)

    def _sharing(self, tensor: ms.Tensor) -> Sequence[Any]:
        """The externals that the trace will use in a real tensor's memory."""
        if not self.trace.steps or tensor._dtype not in DTYPE_NAMES:
            return ()
        kind, address, strides = layout_of(tensor)
        return self.trace.overlapping(address, address + span_of(kind, strides))

    def is_stale(self, tensor: ms.Tensor) -> bool:
        """Whether a real tensor is written by steps that have not run."""
        return self.trace.writes_externals and any(external.is_written for external in self._sharing(tensor))

    def is_real_view(self, tensor: ms.Tensor) -> bool:
        if self.pending(tensor) or tensor._dtype not in DTYPE_NAMES:
            return False
        with self.aside():
            return own_memory(tensor) is None

    def copy_of(self, view: ms.Tensor) -> ms.Tensor:
        self.read(view, "a view is copied")
        kind, _, strides = layout_of(view)
        return made_by_fgc(elements_of(view, kind, strides).copy())

    # What MindSpore runs.

    def _run_in_mindspore(self, use: Use, is_pure: bool = False) -> Any:
        assert use.run
        self.reads += not is_pure
        definition = self.server.operators.get(use.name)
        self.writes += bool(definition and definition.references and not definition.views)
        with self.aside():
            return autograd.run_with_own_node(self, use) if self.differentiates else use.run(*use.arguments)

    def _try_in_mindspore(self, use: Use, key: Any) -> Any:
        has_kernel = self._has_kernel.get(key)
        if has_kernel is False:
            raise _NoKernelError
        if self.trace.steps:
            self.flush()
            for tensor in tensors_in(use.arguments):
                self.pending(tensor)
        try:
            result = self._run_in_mindspore(use)
            if has_kernel is None:
                wait()  # Or the lack of a kernel would come to light at some later operator.
        except (RuntimeError, TypeError, ValueError, NotImplementedError) as failure:
            if not lacks_kernel(failure) or use.name not in self.server.operators:
                raise
            self._has_kernel[key] = False
            raise _NoKernelError from None
        self._has_kernel[key] = True
        return result

    def leave_to_mindspore(self, use: Use, cause: UnrecordableError) -> Any:
        """MindSpore may have a kernel that fgc lacks. If the call is wrong, it raises what the caller would expect."""
        for tensor in tensors_in(use.arguments):
            self.read(tensor, f"{use.name} {cause}, so MindSpore runs it", may_write=True)
        try:
            if use.run:
                result = self._run_in_mindspore(use)
                wait()
                return autograd.with_real_gradients(self, result) if self.differentiates else result
        except Exception as failure:
            if not lacks_kernel(failure):
                raise
        if isinstance(cause.__cause__, Error):
            raise _placed(cause.__cause__, use.site)
        message = f"{use.name} {cause}, and MindSpore has no CPU kernel for it"
        raise error_at(
            use.site, "E0101", message, "write it with other operators; `fgc explain --operators` lists fgc's"
        )

    # Running.

    def read(self, tensor: ms.Tensor, reason: str, may_write: bool = False) -> None:
        """Gives a tensor its present elements, for code that capture cannot see."""
        self.reads += 1
        if may_write and tensor.param_info is not None:
            self.trace.forget_spares()
        if self.pending(tensor) or (self._sharing(tensor) if may_write else self.is_stale(tensor)):
            self.flush(reason, current_site())
            self.pending(tensor)

    def item(self, tensor: ms.Tensor) -> Any:
        value = self.pending(tensor)
        if (
            value
            and value.type.size == 1
            and value.type.dtype[0] != "c"
            and (part := slice_for(self.trace, value, self.server.operators))
        ):
            self.reads += 1
            with self.aside():
                return NativeTensor._item(made_by_fgc(self.executor.run(part, self.server, may_compile=False)[0]))
        self.read(tensor, "Python reads a tensor's value")
        return NativeTensor._item(tensor)

    def require_all_seen(self) -> None:
        if self.placeholders.were_used():
            message = "code that capture cannot see has read a tensor before it was computed, on or before this line"
            advice = "call `asnumpy()` on that code's tensors first, which splits the graph there"
            raise error_at(current_site(), "E0102", message, advice)

    def flush(self, reason: str | None = None, site: Site | None = None) -> None:
        """Runs the trace, and starts a new one. It is a split if there is a reason."""
        if self.is_rehearsing:
            raise UnrecordableError
        self.require_all_seen()
        trace, self.trace = self.trace, Trace(None if self.is_eager else self.trace.spares())
        live = trace.live_values()
        try:
            with self.aside(), autograd.switched_off():
                if self._compute(trace, live) and reason and site and not self.is_eager:
                    self.executor.journal.note("split", reason, site)
        finally:
            self._fill(trace, live)

    def abandon(self) -> None:
        """Drops the trace. What it was to compute cannot be read."""
        trace, self.trace = self.trace, Trace()
        self._fill(trace, trace.live_values())
        self.placeholders.forget_use()

    def _compute(self, trace: Trace, live: Sequence[Value]) -> bool:
        """Says whether that took any work. A view is made by MindSpore, so that it shares what it would without fgc."""
        outputs = [value for value in live if value.base is None]
        takes_work = bool(trace.steps) and (bool(outputs) or any(external.is_written for external in trace.externals))
        for value, elements in zip(
            outputs, self.executor.run(trace.segment(outputs), self.server) if takes_work else ()
        ):
            if value.type.dtype[0] == "c" and elements.dtype.kind != "c":
                elements = bytes_of(elements).view(NUMPY_DTYPES[value.type.dtype]).reshape(elements.shape[:-1])
            assert elements.shape == value.type.shape or None in value.type.shape
            value.real = made_by_fgc(elements)
        views: dict[Any, Any] = {}
        for value in live:
            if value.base is not None:
                first = value.index - value.item
                views[first] = views[first] if first in views else value.view.view_of(value.base.real)
                value.real = views[first][value.item] if value.view.is_tuple else views[first]
        return takes_work

    def _fill(self, trace: Trace, values: Sequence[Value]) -> None:
        earlier = {id(reference()): elements for reference, elements in trace.replaced}
        for value in values:
            value.settle()
            for tensor in placeholders_of(value):
                if value.real is not None:
                    fill(tensor, value.real)
                    continue
                with self.aside():
                    fill(tensor, earlier[id(tensor)] if id(tensor) in earlier else without_elements(tensor))
        if not self.is_eager:
            self.filled = [*(value for value in self.filled if value() is not None), *map(weakref.ref, values)]


class _NoKernelError(Exception):
    pass
