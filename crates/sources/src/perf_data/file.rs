//! Goes through the records of a perf.data file, in order of time.

use std::io::Cursor;

use anyhow::{Result, anyhow, ensure};
use linux_perf_data::linux_perf_event_reader::{EventRecord, RawEventRecord};
use linux_perf_data::{Feature, PerfFile, PerfFileReader, PerfFileRecord};

pub const DAMAGED: &str = "this perf.data file is cut off or damaged; copy or record it again";
/// That of a file that perf wrote to a pipe is only its magic and its size.
const PIPE_HEADER_BYTES: u64 = 16;
/// Where the header has the records' offset and size, and then a bit for each further section.
const DATA_AT: u64 = 40;
const FEATURES_AT: u64 = 72;

pub struct Records<'a>(PerfFileReader<Cursor<&'a [u8]>>);

fn damaged(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("{DAMAGED} ({error})")
}

fn word(bytes: &[u8], at: u64) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(usize::try_from(at).ok()?..)?.first_chunk()?))
}

impl<'a> Records<'a> {
    pub fn of(bytes: &'a [u8]) -> Result<Self> {
        if word(bytes, 8) == Some(PIPE_HEADER_BYTES) {
            return PerfFileReader::parse_pipe(Cursor::new(bytes)).map(Self).map_err(damaged);
        }
        ensure!(
            word(bytes, DATA_AT + 8) != Some(0),
            "perf did not finish this file, as when it is killed; record again, and end perf with Ctrl-C"
        );
        ensure!(sections_fit(bytes) == Some(true), DAMAGED);
        PerfFileReader::parse_file(Cursor::new(bytes)).map(Self).map_err(damaged)
    }

    pub fn header(&self) -> &PerfFile {
        &self.0.perf_file
    }

    /// `visit` gets the index of each record's event too.
    pub fn for_each(&mut self, mut visit: impl FnMut(usize, &RawEventRecord<'_>, EventRecord<'_>)) -> Result<()> {
        let PerfFileReader { perf_file, record_iter } = &mut self.0;
        while let Some(record) = record_iter.next_record(perf_file).map_err(damaged)? {
            if let PerfFileRecord::EventRecord { attr_index, record } = record {
                visit(attr_index, &record, record.parse().map_err(damaged)?);
            }
        }
        Ok(())
    }
}

/// The parser makes room for a section, and for the events in it, before it finds that the file is shorter.
fn sections_fit(bytes: &[u8]) -> Option<bool> {
    let mut entry = word(bytes, DATA_AT)?.checked_add(word(bytes, DATA_AT + 8)?)?;
    for feature in 0..256 {
        if word(bytes, FEATURES_AT + feature / 64 * 8)? >> (feature % 64) & 1 == 1 {
            let (offset, size) = (word(bytes, entry)?, word(bytes, entry + 8)?);
            let is_list = [Feature::EVENT_DESC, Feature::CMDLINE].iter().any(|list| u64::from(list.0) == feature);
            let items = if is_list { word(bytes, offset)? & 0xffff_ffff } else { 0 };
            if offset.checked_add(size)? > bytes.len() as u64 || items > size {
                return Some(false);
            }
            entry += 16;
        }
    }
    Some(true)
}
