//! `sampler._tracing._native`: records the usual beginning or end of a traced call without running Python code.
//!
//! It is only a shortcut. It asks the package what to do with each function and thread, keeps the answers, and leaves
//! every event that needs more than a name and a time to the package's own hooks. `_native.pyi` documents its functions.

mod batch;
mod cpython;
mod functions;
mod tracer;
