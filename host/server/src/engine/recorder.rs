//! Writes a recording of agents and tasks, on a thread of its own.
//!
//! The file is a series of parts, each of which begins by listing what exists. So it is kept within
//! its limit by dropping whole parts from the front.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use proffer_master::recording::{Entry, Event, SIGNATURE, VERSION};
use proffer_master::{Observation, Time};
use tokio::sync::mpsc;

/// How many observations may wait for the disk.
const MAX_BACKLOG: usize = 1 << 20;
/// A part ends once its events fill this share of the limit.
const PARTS: u64 = 4;

enum Message {
    NewTerm(Time),
    Observed(Observation),
}

/// A handle on the thread. A failure ends the recording, and never disturbs the master.
#[derive(Clone)]
pub struct Recorder {
    messages: mpsc::Sender<Message>,
    stopped: Arc<AtomicBool>,
}

impl Recorder {
    /// Creates `path`, or continues the recording there.
    pub fn open(path: &Path, max_bytes: u64) -> io::Result<Self> {
        let mut writer = Writer::open(path, max_bytes)?;
        let (messages, queue) = mpsc::channel(MAX_BACKLOG);
        std::thread::Builder::new().name("recorder".into()).spawn(move || {
            if let Err(error) = writer.serve(queue) {
                tracing::error!("stopped recording to {}: {error}", writer.path.display());
            }
        })?;
        Ok(Self { messages, stopped: Arc::default() })
    }

    /// A term knows nothing of the one before: its agents and tasks are observed afresh.
    pub(crate) fn new_term(&self, now: Time) {
        self.send(Message::NewTerm(now));
    }

    pub(crate) fn note(&self, observation: Observation) {
        self.send(Message::Observed(observation));
    }

    /// A recording with holes would mislead, so the first lost message is the end of it.
    fn send(&self, message: Message) {
        if !self.stopped.load(Ordering::Relaxed)
            && let Err(error) = self.messages.try_send(message)
        {
            self.stopped.store(true, Ordering::Relaxed);
            if let mpsc::error::TrySendError::Full(_) = error {
                tracing::error!("stopped recording, since the disk cannot keep up");
            }
        }
    }
}

/// In the order in which a part lists them.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Agent,
    Role,
    Task,
}

struct Writer {
    path: PathBuf,
    file: BufWriter<File>,
    _lock: File,
    max_bytes: u64,
    length: u64,
    /// Where each part begins.
    parts: Vec<u64>,
    /// Where the last part's opening list ends.
    listed: u64,
    /// The events that added what exists, by kind and id.
    live: BTreeMap<(Kind, String), Event>,
}

impl Writer {
    fn open(path: &Path, max_bytes: u64) -> io::Result<Self> {
        let file = open(path)?;
        let path = path.canonicalize()?;
        let _lock = lock(&path)?;
        let mut start = Vec::new();
        (&file).take(SIGNATURE.len() as u64).read_to_end(&mut start)?;
        if !SIGNATURE.as_bytes().starts_with(&start) {
            return Err(io::Error::other("it holds something other than a recording"));
        }
        (&file).rewind()?;
        let (mut reader, mut line) = (BufReader::new(&file), Vec::new());
        let (mut length, mut parts) = (0, Vec::new());
        while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            if line.starts_with(SIGNATURE.as_bytes()) {
                let Entry { event, .. } = serde_json::from_slice(&line)?;
                if matches!(event, Event::Recording { version } if version > VERSION) {
                    return Err(io::Error::other("a newer Proffer wrote it: choose another file"));
                }
                parts.push(length);
            }
            length += line.len() as u64;
            line.clear();
        }
        // A crash may have left half a line.
        file.set_len(length)?;
        let (file, live) = (BufWriter::new(file), BTreeMap::new());
        Ok(Self { path, file, _lock, max_bytes, length, parts, listed: length, live })
    }

    fn serve(&mut self, mut queue: mpsc::Receiver<Message>) -> io::Result<()> {
        while let Some(message) = queue.blocking_recv() {
            self.record(match message {
                Message::NewTerm(now) => Entry::start(now),
                Message::Observed(observation) => observation.into(),
            })?;
            if queue.is_empty() {
                self.file.flush()?;
            }
        }
        Ok(())
    }

    fn record(&mut self, entry: Entry) -> io::Result<()> {
        if let Event::Recording { .. } = entry.event {
            self.live.clear();
            return self.begin_part(entry.at);
        }
        if self.length - self.listed > self.max_bytes / PARTS {
            self.begin_part(entry.at)?;
        }
        self.write(&entry)?;
        match &entry.event {
            Event::AgentAdded { id, .. } => {
                self.live.insert((Kind::Agent, id.clone()), entry.event)
            }
            Event::TaskStarted { id, .. } => {
                self.live.insert((Kind::Task, id.clone()), entry.event)
            }
            Event::RoleSet { id, .. } => self.live.insert((Kind::Role, id.clone()), entry.event),
            Event::AgentRemoved { id } => self.live.remove(&(Kind::Agent, id.clone())),
            Event::TaskEnded { id } => self.live.remove(&(Kind::Task, id.clone())),
            Event::Recording { .. } | Event::Unknown => None,
        };
        Ok(())
    }

    fn begin_part(&mut self, at: f64) -> io::Result<()> {
        self.parts.push(self.length);
        let live: Vec<Event> = self.live.values().cloned().collect();
        for event in [Event::Recording { version: VERSION }].into_iter().chain(live) {
            self.write(&Entry { event, at })?;
        }
        self.listed = self.length;
        Ok(())
    }

    fn write(&mut self, entry: &Entry) -> io::Result<()> {
        let line = serde_json::to_string(entry)? + "\n";
        let size = line.len() as u64;
        if self.length + size > self.max_bytes {
            self.make_room(size)?;
        }
        self.length += size;
        self.file.write_all(line.as_bytes())
    }

    /// Frees a good deal at once, so that the file is seldom copied.
    fn make_room(&mut self, size: u64) -> io::Result<()> {
        let left = |start: u64| self.length - start + size;
        let is_roomy = |start: &u64| left(*start) <= self.max_bytes - self.max_bytes / PARTS;
        let cut = self.parts.iter().copied().find(is_roomy).or(self.parts.last().copied());
        let Some(cut) = cut.filter(|cut| left(*cut) <= self.max_bytes) else {
            return Err(io::Error::other("the cluster is too large for it: raise --record-limit"));
        };
        self.file.flush()?;
        let old = self.file.get_mut();
        let folder = self.path.parent().unwrap_or(Path::new("/"));
        let mut rest = tempfile::NamedTempFile::new_in(folder)?;
        old.seek(SeekFrom::Start(cut))?;
        io::copy(old, &mut rest)?;
        rest.as_file().set_permissions(old.metadata()?.permissions())?;
        rest.as_file().sync_all()?;
        rest.persist(&self.path)?;
        self.file = BufWriter::new(open(&self.path)?);
        self.parts = self.parts.iter().filter_map(|start| start.checked_sub(cut)).collect();
        (self.length, self.listed) = (self.length - cut, self.listed.saturating_sub(cut));
        Ok(())
    }
}

fn open(path: &Path) -> io::Result<File> {
    let file = File::options().create(true).read(true).append(true).open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    Ok(file)
}

/// Not the recording itself, which anyone who may read it could lock.
fn lock(recording: &Path) -> io::Result<File> {
    match crate::store::lock_file::acquire(&recording.with_added_extension("lock")) {
        Err(std::fs::TryLockError::WouldBlock) => {
            Err(io::Error::other("another master is recording to it"))
        }
        locked => Ok(locked?),
    }
}

#[cfg(test)]
mod tests {
    use proffer_master::recording::Task;

    use super::*;

    fn started(id: u32) -> Entry {
        let (framework, user, role) = ("f".into(), "u".into(), "*".into());
        let task = Task {
            framework,
            user,
            role,
            labels: <_>::default(),
            resources: [("cpus".into(), 1.0)].into(),
        };
        Entry { event: Event::TaskStarted { id: id.to_string(), task }, at: id.into() }
    }

    fn ended(id: u32) -> Entry {
        Entry { event: Event::TaskEnded { id: id.to_string() }, at: id.into() }
    }

    fn events(writer: &mut Writer) -> Vec<Event> {
        writer.file.flush().unwrap();
        let text = std::fs::read_to_string(&writer.path).unwrap();
        assert!(text.starts_with(SIGNATURE) && text.len() as u64 <= writer.max_bytes);
        text.lines().map(|line| serde_json::from_str::<Entry>(line).unwrap().event).collect()
    }

    fn begin(folder: &tempfile::TempDir) -> Writer {
        let mut writer = Writer::open(&folder.path().join("r"), 4000).unwrap();
        writer.record(Entry::start(Time::ZERO)).unwrap();
        writer
    }

    #[test]
    fn the_file_stays_within_its_limit_and_keeps_what_is_recent_or_running() {
        let folder = tempfile::tempdir().unwrap();
        let mut writer = begin(&folder);
        writer.record(started(0)).unwrap();
        for id in 1..100 {
            writer.record(started(id)).unwrap();
            writer.record(ended(id)).unwrap();
            assert!(events(&mut writer).contains(&started(0).event));
        }
        let kept = events(&mut writer);
        assert!((92..100).all(|id| kept.contains(&started(id).event)));
        assert!(!kept.contains(&started(1).event));
    }

    #[test]
    fn a_cluster_that_outgrows_the_limit_ends_the_recording() {
        let folder = tempfile::tempdir().unwrap();
        let mut writer = begin(&folder);
        let error = (0..100).try_for_each(|id| writer.record(started(id))).unwrap_err();
        assert!(error.to_string().contains("--record-limit"));
        assert!(events(&mut writer).contains(&started(0).event));
    }

    #[test]
    fn a_recording_continues_after_a_crash_in_mid_line() {
        let folder = tempfile::tempdir().unwrap();
        let mut writer = begin(&folder);
        writer.record(started(1)).unwrap();
        writer.file.write_all(b"{\"event\":\"ta").unwrap();
        drop(writer);
        let start = Event::Recording { version: VERSION };
        assert_eq!(events(&mut begin(&folder)), [start.clone(), started(1).event, start]);
    }

    #[test]
    fn other_files_and_other_masters_recordings_are_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let _first = begin(&folder);
        let refusal =
            |name| Writer::open(&folder.path().join(name), 4000).err().unwrap().to_string();
        assert!(refusal("r").contains("another master"));
        let newer = format!("{SIGNATURE},\"version\":2,\"at\":0}}\n");
        for (name, text, cause) in [("notes", "my notes", "other than"), ("newer", &newer, "newer")]
        {
            std::fs::write(folder.path().join(name), text).unwrap();
            assert!(refusal(name).contains(cause));
            assert_eq!(std::fs::read_to_string(folder.path().join(name)).unwrap(), text);
        }
    }
}
