//! What the other crates need of Linux: processes, `/proc`, privileges, and files that sudo must not lend rights to.

pub mod capabilities;
pub mod clock;
pub mod container;
pub mod files;
pub mod https;
pub mod ids;
pub mod limits;
pub mod linking;
pub mod pidfd;
pub mod pods;
pub mod privileges;
pub mod procfs;
pub mod quota;
pub mod readiness;
