//! What reading takes, whatever the format.

pub mod decode;
pub mod foreign;
pub mod unpack;
