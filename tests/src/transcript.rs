//! Collecting a child's output while it runs.

use std::io::Read;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

/// How long any wait may take. It only turns a hang into a failure, so it is generous.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);

#[derive(Default)]
struct Received {
    bytes: Vec<u8>,
    ended: bool,
}

impl Received {
    fn find_line(&self, prefix: &str) -> Option<String> {
        String::from_utf8_lossy(&self.bytes)
            .split_inclusive('\n')
            .filter_map(|line| line.strip_suffix('\n'))
            .find(|line| line.starts_with(prefix))
            .map(|line| line.trim_end().to_owned())
    }
}

/// Everything read so far from a pipe or terminal. A thread drains it, so the writer never blocks.
pub struct Transcript(Arc<(Mutex<Received>, Condvar)>);

impl Transcript {
    /// Starts reading.
    pub fn of(mut source: impl Read + Send + 'static) -> Self {
        let shared = Arc::new((Mutex::new(Received::default()), Condvar::new()));
        let transcript = Self(Arc::clone(&shared));
        std::thread::spawn(move || {
            let (received, changed) = &*shared;
            let mut chunk = [0; 16384];
            loop {
                // A terminal reports its end as an error.
                let length = source.read(&mut chunk).unwrap_or(0);
                let mut received = received.lock().expect("no holder of the lock panics");
                received.bytes.extend_from_slice(&chunk[..length]);
                received.ended = length == 0;
                changed.notify_all();
                if received.ended {
                    break;
                }
            }
        });
        transcript
    }

    /// What has arrived so far.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.wait_for(|_| true).bytes).into_owned()
    }

    /// Everything, once the last writer has closed its end.
    pub fn whole_text(&self) -> String {
        String::from_utf8_lossy(&self.wait_for(|_| false).bytes).into_owned()
    }

    /// Waits for the first whole line that starts with `prefix`. `None` if it never comes.
    pub fn wait_for_line(&self, prefix: &str) -> Option<String> {
        self.wait_for(|received| received.find_line(prefix).is_some()).find_line(prefix)
    }

    fn wait_for(&self, satisfied: impl Fn(&Received) -> bool) -> MutexGuard<'_, Received> {
        let (received, changed) = &*self.0;
        let received = received.lock().expect("no holder of the lock panics");
        let (received, _) = changed
            .wait_timeout_while(received, PATIENCE, |now| !now.ended && !satisfied(now))
            .expect("no holder of the lock panics");
        received
    }
}
