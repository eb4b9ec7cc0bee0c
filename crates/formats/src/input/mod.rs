//! What reading takes, whatever the format.

pub mod budget;
pub mod decode;
pub mod foreign;
pub mod json;
pub mod unpack;
