//! `proffer logs` and `files`.

use std::io::{self, IsTerminal, Write};
use std::pin::Pin;
use std::task::{Context, Poll};

use anyhow::bail;
use proffer_allocator::text::{is_unprintable, printable};
use proffer_client::{Method, segment};
use proffer_server::task_documents::{Directory, DirectoryEntry};
use tokio::io::AsyncWrite;

use super::tasks::Which;
use crate::output;
use crate::policy::remote::Query;
use crate::task_file::{Failure, TaskFile};

/// How far from a file's end `--tail` looks for lines.
const TAIL_BYTES: i64 = 4 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// Go on printing until the task has ended
    #[arg(long, short)]
    follow: bool,
    /// Begin with the last N lines, within the last 4 MiB
    #[arg(long, short = 'n', value_name = "N")]
    tail: Option<usize>,
    /// Print this file of the sandbox, such as stderr [default: stdout there and stderr here]
    #[arg(long, value_name = "PATH")]
    file: Option<String>,
    /// Pass control characters on to a terminal, as they are to a pipe
    #[arg(long, conflicts_with = "json")]
    raw: bool,
    #[command(flatten)]
    query: Query,
}

pub async fn print(Args { which, follow, tail, file, raw, query }: Args) -> anyhow::Result<()> {
    let client = query.connect.client()?;
    let mut task = which.find(&client).await?;
    let paths = file.map_or(vec!["stdout".into(), "stderr".into()], |path| vec![path]);
    let mut copies = Vec::new();
    for (position, path) in paths.into_iter().enumerate() {
        let file = TaskFile::new(client.clone(), &task.row.framework_id, &task.row.id, &path);
        let is_stderr = position > 0 && !query.json;
        let is_terminal =
            if is_stderr { io::stderr().is_terminal() } else { io::stdout().is_terminal() };
        let form = match is_terminal && !raw {
            _ if query.json => Form::Json(path),
            true => Form::Text,
            false => Form::Bytes,
        };
        copies.push(Copy {
            file,
            tail,
            printer: Printer { is_stderr, form, unfinished: Vec::new() },
        });
    }
    loop {
        // Its state was read first, so nothing that it wrote before its end is missed.
        let (is_last, mut missing) = (!follow || task.has_ended, Vec::new());
        for copy in &mut copies {
            match copy.catch_up().await {
                Ok(()) => {}
                Err(Failure::Output) => return Ok(()),
                Err(Failure::Missing(cause)) => missing.push(cause),
                Err(Failure::Away(_)) if !is_last => {}
                Err(Failure::Away(cause) | Failure::Refused(cause)) => bail!(cause),
            }
        }
        if is_last && missing.len() == copies.len() {
            bail!("{}. `proffer task {}` says what became of it", missing[0], task.row.id);
        } else if is_last {
            copies.iter_mut().for_each(|copy| _ = copy.printer.finish());
            return Ok(());
        }
        tokio::time::sleep(copies.iter().map(|copy| copy.file.pause()).min().unwrap_or_default())
            .await;
        match Which::exactly(&task).find(&client).await {
            Ok(now) => task = now,
            Err(error) if error.downcast_ref().is_some_and(proffer_client::Error::is_transient) => {
            }
            Err(error) => return Err(error),
        }
    }
}

struct Copy {
    file: TaskFile,
    /// Until those lines have been printed.
    tail: Option<usize>,
    printer: Printer,
}

impl Copy {
    async fn catch_up(&mut self) -> Result<(), Failure> {
        let Some(lines) = self.tail else { return self.file.catch_up(&mut self.printer).await };
        let mut end = Vec::new();
        self.file.offset = -TAIL_BYTES;
        self.file.catch_up(&mut end).await?;
        self.tail = None;
        let kept: usize =
            end.split_inclusive(|byte| *byte == b'\n').rev().take(lines).map(<[u8]>::len).sum();
        self.printer.print(&end[end.len() - kept..]).map_err(|_| Failure::Output)
    }
}

struct Printer {
    is_stderr: bool,
    form: Form,
    /// The start of a character whose other bytes are yet to come.
    unfinished: Vec<u8>,
}

enum Form {
    Bytes,
    /// A task's output must not command an operator's terminal.
    Text,
    /// One object for each piece, with the name of this file.
    Json(String),
}

impl Printer {
    fn print(&mut self, bytes: &[u8]) -> io::Result<()> {
        if matches!(self.form, Form::Bytes) {
            return self.write(bytes);
        }
        self.unfinished.extend(bytes);
        let cut = self.unfinished.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let rest = self.unfinished.split_off(self.unfinished.len() - cut);
        self.finish().map(|()| self.unfinished = rest)
    }

    fn finish(&mut self) -> io::Result<()> {
        let bytes = std::mem::take(&mut self.unfinished);
        let text = String::from_utf8_lossy(&bytes);
        match &self.form {
            _ if text.is_empty() => Ok(()),
            Form::Json(file) => {
                let line = serde_json::json!({"file": file, "text": text}).to_string();
                self.write((proffer_allocator::text::printable_json(&line) + "\n").as_bytes())
            }
            _ => self.write(for_terminal(&text).as_bytes()),
        }
    }

    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        match self.is_stderr {
            true => io::stderr().write_all(bytes),
            false => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
        }
    }
}

/// It blocks, since this command has nothing else to do meanwhile.
impl AsyncWrite for Printer {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(self.get_mut().print(bytes).map(|()| bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

fn for_terminal(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for char in text.replace("\r\n", "\n").chars() {
        match is_unprintable(char) && !matches!(char, '\n' | '\t') {
            true => shown += &printable(char.encode_utf8(&mut [0; 4])),
            false => shown.push(char),
        }
    }
    shown
}

#[derive(clap::Args)]
pub struct FilesArgs {
    #[command(flatten)]
    which: Which,
    /// A directory within the sandbox
    #[arg(default_value = ".")]
    path: String,
    #[command(flatten)]
    query: Query,
}

pub async fn list(FilesArgs { which, path, query }: FilesArgs) -> anyhow::Result<()> {
    let client = query.connect.client()?;
    let task = which.find(&client).await?.row;
    let route = format!("/proffer/v1/cluster/tasks/{}/files", segment(&task.id));
    let place = [("framework", &task.framework_id), ("path", &path)];
    let Directory { entries, count } =
        client.json(Method::GET, &route, |it| it.query(&place)).await?;
    if count > entries.len() as u64 {
        output::warning(format!("these are the first {} of {count}", entries.len()));
    }
    query.show(&entries, |entries| {
        let row = |it: &DirectoryEntry| {
            [
                it.name.clone(),
                it.kind.clone(),
                it.size.to_string(),
                output::moment(it.modified as f64),
            ]
        };
        output::table(&["NAME", "KIND", "BYTES", "MODIFIED"], entries.iter().map(row));
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_is_given_lines_and_tabs_and_no_commands() {
        let shown = for_terminal("a\tb\r\n\u{1b}]0;title\u{7}\u{9b}2J\rc\n");
        assert!(shown.starts_with("a\tb\n") && shown.ends_with("c\n"), "{shown}");
        assert_eq!(shown.chars().filter(|char| char.is_control()).count(), 3, "{shown}");
    }
}
