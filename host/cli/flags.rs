//! Mesos's ways of writing flags, turned into what clap reads: `--work_dir` for `--work-dir`, and
//! `file:///PATH` for the text of that file.

use std::ffi::OsString;
use std::{env, fs, io};

use anyhow::{Context, bail};
use clap::{Arg, Command, Parser};

/// Any flag of these may be a file. Elsewhere only those that have an environment variable may,
/// since a value such as `run --uri file:///PATH` is meant for somebody else.
const DAEMONS: [&str; 2] = ["master", "agent"];

/// Reads this process's command line. As clap does, it exits on one that is wrong.
pub fn parse<P: Parser>() -> anyhow::Result<P> {
    let root = P::command();
    let line = rewrite(&root, env::args_os())?;
    Ok(P::from_arg_matches(&without_file_variables(root).get_matches_from(line))?)
}

/// Those have become flags, but clap would still parse the variable of a global one.
fn without_file_variables(command: Command) -> Command {
    let names_file =
        |name: OsString| env::var(name).is_ok_and(|value| value.starts_with("file://"));
    command.mut_subcommands(without_file_variables).mut_args(|flag| {
        if flag.get_env().map(OsString::from).is_some_and(names_file) {
            flag.env(None)
        } else {
            flag
        }
    })
}

/// Rewrites a command line of `root`, from the program's name on.
fn rewrite(root: &Command, words: impl Iterator<Item = OsString>) -> anyhow::Result<Vec<OsString>> {
    let mut words = words.peekable();
    let mut line = Vec::from_iter(words.next());
    let (mut command, mut flags) = (root, Vec::from_iter(root.get_arguments()));
    let (mut is_daemon, mut given, mut after_command) = (false, Vec::new(), line.len());
    while let Some(word) = words.next() {
        let text = word.to_str().unwrap_or_default();
        let Some(typed) = text.strip_prefix("--").filter(|typed| !typed.is_empty()) else {
            let starts_task = !text.starts_with('-')
                && command.get_positionals().any(Arg::is_trailing_var_arg_set);
            let is_last = text == "--" || starts_task;
            if let Some(subcommand) = command.find_subcommand(text) {
                is_daemon |= command.get_name() == root.get_name() && DAEMONS.contains(&text);
                (command, after_command) = (subcommand, line.len() + 1);
                flags.extend(command.get_arguments());
            }
            line.push(word);
            if is_last {
                break;
            }
            continue;
        };
        let (name, value) = typed.split_once('=').map_or((typed, None), |(n, v)| (n, Some(v)));
        let name = name.replace('_', "-");
        let flag = flags.iter().find(|flag| has_name(flag, &name));
        let takes_next = value.is_none()
            && flag.is_some_and(|it| it.get_action().takes_values() && !it.is_require_equals_set());
        let is_value = |next: &OsString| takes_next && !next.as_encoded_bytes().starts_with(b"--");
        let (value, next) = (value.map(OsString::from), words.next_if(is_value));
        let readable = flag.filter(|flag| is_daemon || flag.get_env().is_some());
        given.extend(readable.map(|flag| flag.get_id()));
        let read = readable.map(|flag| from_file(flag, value.as_ref().or(next.as_ref())));
        match read.transpose()?.flatten() {
            Some(read) => line.push(join(&name, Some(read))),
            None => line.extend([join(&name, value)].into_iter().chain(next)),
        }
    }
    for flag in flags.iter().filter(|flag| !given.contains(&flag.get_id())) {
        if let Some(value) = from_file(flag, flag.get_env().and_then(env::var_os).as_ref())? {
            line.insert(after_command, join(flag.get_long().unwrap_or_default(), Some(value)));
        }
    }
    line.extend(words);
    Ok(line)
}

fn has_name(flag: &Arg, name: &str) -> bool {
    flag.get_long() == Some(name) || flag.get_all_aliases().is_some_and(|all| all.contains(&name))
}

fn join(name: &str, value: Option<OsString>) -> OsString {
    let mut word = OsString::from(format!("--{name}"));
    word.extend(value.into_iter().flat_map(|value| ["=".into(), value]));
    word
}

/// What a value stands for, if it is `file://PATH`. As in Mesos, a flag that takes a file gets the
/// path, and any other gets the text.
fn from_file(flag: &Arg, value: Option<&OsString>) -> anyhow::Result<Option<OsString>> {
    let Some(path) = value.and_then(|value| value.to_str()?.strip_prefix("file://")) else {
        return Ok(None);
    };
    if flag.get_value_names().is_some_and(|names| names == ["FILE"]) {
        return Ok(Some(path.into()));
    }
    let failure = format!("cannot read {path} for --{}", flag.get_long().unwrap_or_default());
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            bail!("{failure}: save it as UTF-8 text or, to name the file itself, leave out file://")
        }
        text => Ok(Some(text.context(failure)?.trim_start_matches('\u{feff}').trim().into())),
    }
}

#[cfg(test)]
mod tests {
    use std::any::TypeId;
    use std::path::PathBuf;

    use clap::CommandFactory;

    use super::*;
    use crate::Cli;

    #[test]
    fn only_the_names_of_flags_lose_their_underscores() {
        for (typed, read) in [
            ("master --work_dir=/a_b --set min_mem=1", "master --work-dir=/a_b --set min_mem=1"),
            ("run --ca_file a_b -- --task_flag", "run --ca-file a_b -- --task_flag"),
            ("run --name agent ls --task_flag", "run --name agent ls --task_flag"),
        ] {
            let words = std::iter::once("proffer").chain(typed.split(' ')).map(Into::into);
            let line = rewrite(&Cli::command(), words).unwrap();
            assert_eq!(line[1..].join(" ".as_ref()), read);
        }
    }

    /// Otherwise `file://` would give such a flag the text of its file for a path.
    #[test]
    fn a_flag_of_a_daemon_that_takes_a_path_says_whether_of_a_file() {
        let root = Cli::command();
        let flags = DAEMONS.iter().flat_map(|it| root.find_subcommand(it).unwrap().get_arguments());
        for flag in flags.filter(|it| it.get_value_parser().type_id() == TypeId::of::<PathBuf>()) {
            let name = flag.get_value_names().unwrap()[0].as_str();
            assert!(matches!(name, "FILE" | "DIR"), "{}", flag.get_id());
        }
    }
}
