mod bad_rows;

use std::io::{Cursor, Write};

use super::*;

fn read_by(bytes: impl Into<Vec<u8>>, by: Option<FrameworksBy>) -> Result<Source, InputError> {
    Source::from_input(
        Input::new("w", Cursor::new(bytes.into()))?,
        Reading { by, ..Reading::default() },
    )
}

/// By user where it has users, so that each task shows whose it is.
fn read(bytes: impl Into<Vec<u8>>) -> Source {
    let bytes = bytes.into();
    read_by(bytes.clone(), Some(FrameworksBy::User)).or_else(|_| read_by(bytes, None)).unwrap()
}

fn error(text: &str) -> String {
    read_by(text, None).unwrap_err().to_string()
}

/// Each task, or part of a gang, as `job framework submit+run demand`.
fn tasks(source: &Source) -> Vec<String> {
    let workload = match &source.kind {
        Kind::Trace(workload) => workload,
        Kind::Scenario(scenario) => &scenario.draw(1),
    };
    let describe = |(task, part): (&Task, u32)| {
        let (job, framework) = (
            &workload.jobs[task.job as usize].name,
            &workload.frameworks[task.framework as usize].name,
        );
        format!(
            "{job} {framework} {:?}+{:?} {}",
            task.submit,
            task.run.unwrap(),
            workload.part(task, part)
        )
    };
    let parts = workload.tasks.iter().flat_map(|task| (0..task.parts).map(move |it| (task, it)));
    parts.map(describe).collect()
}

const SWF: &str = "; MaxProcs: 16
1 100 5 60 4 -1 -1 8 90 -1 1 7 3 -1 -1 -1 -1 -1
2 110 5 -1 4 -1 -1 8 90 -1 1 7 3 -1 -1 -1 -1 -1

3 130 0 20 2 -1 1024 2 90 -1 0 8 3 -1 -1 -1 -1 -1
";

#[test]
fn swf_is_read_plain_or_gzipped() {
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), <_>::default());
    zipped.write_all(SWF.as_bytes()).unwrap();
    let zipped = zipped.finish().unwrap();
    for source in [read(SWF), read(zipped.clone())] {
        assert_eq!(
            tasks(&source),
            ["job-1 user-7 0ns+60s cpus:4", "job-3 user-8 30s+20s cpus:2;mem:2"]
        );
        assert_eq!(source.notes.to_string(), "\nSkipped 1: job with no run time (line 3)");
        assert_eq!(source.cluster.unwrap().total().to_string(), "cpus:16");
    }
    let cut = read_by(&zipped[..zipped.len() - 12], None).err().unwrap().to_string();
    assert!(cut.contains("cut short"), "{cut}");
    let by_group = read_by(SWF, Some(FrameworksBy::Group)).unwrap();
    assert!(tasks(&by_group).iter().all(|task| task.contains(" group-3 ")));
}

#[test]
fn a_csv_file_gives_the_same_jobs_however_it_was_saved() {
    for text in [
        "job,submit,run,cpus,mem,user\na,0,90,0.5,2048,ann\nb,60,30,2,512,bo\n",
        "\u{feff}Jobs, May\r\n\r\nUser;Job ID;CPUs;Memory;Submit Time;Duration\r\n\
         bo;b;2;512 MB;2024-05-01 10:01;00:00:30\r\n;;;;;\r\n\"ann\";a;0,5;2G;2024/05/01 10:00:00;1m 30s",
        "job\tsubmit\trun\tcpus\tmem\tuser\ra\t2024-05-01T10:00:00Z\t90\t.5\t2GiB\tann\r\
         b\t2024-05-01T12:01:00+02:00\t30s\t2\t512\tbo\r",
    ] {
        let expected = ["a ann 0ns+90s cpus:0.5;mem:2048", "b bo 60s+30s cpus:2;mem:512"];
        assert_eq!(tasks(&read(text)), expected);
    }
}

#[test]
fn errors_give_the_line_the_column_and_the_cause() {
    let scenario = |rest| format!("[[framework]]\nname = 'a'\n{rest}");
    let job = |rest| scenario(format!("[[framework.jobs]]\nresources = 'cpus:1'\n{rest}"));
    for (text, place, cause) in [
        (SWF.replace(" 4 -1 -1 8", " x -1 -1 8"), "w:2:5:", "x is not a number"),
        (SWF.replace(" 90 ", " "), "w:2:18:", "18 fields"),
        ("submit,run,cpus\n0,1,1\n\n\n0,1,many\n0,1,x\n".into(), "w:5:3:", "cpus is \"many\""),
        ("submit,run,cpus\r\n0,1,1\r\n\r\n0,1,many\r\n0,1,x".into(), "w:4:3:", "cpus is \"many\""),
        ("submit,run,cpus\r\n0,1,NaN\r\n".into(), "w:2:3:", "from 0 to"),
        ("submit,run,cpus\n0,1,1,5\n".into(), "w:2:4:", "more columns"),
        ("submit,run,cpus,mem\n0,1,1,1\n0,1\n0\n".into(), "w:3:3:", "fewer columns"),
        ("submit;run;cpus\n0;1.200;1\n".into(), "w:2:2:", "thousands"),
        ("submit,run,cpus\n01/02/2024,1,1\n".into(), "w:2:1:", "year first"),
        ("submit,run,cpus\n13 May 2024 10:00,1,1\n".into(), "w:2:1:", "year first"),
        ("submit,run,cpus\n45425.416667,1,1\n".into(), "w:2:1:", "spreadsheet's date"),
        (
            "submit,run,cpus\n5,1,1\n2024-01-01,1,1\n2024-01-02,1,1\n".into(),
            "w:3:1:",
            "mixes dates",
        ),
        ("submit,run,cpus,tasks\n0,1,1,1e9\n".into(), "w:2:1:", "at most 5000000"),
        (format!("submit,run,cpus\n{}", "1".repeat(2 << 20)), "w:2:1:", "longer than 1 MiB"),
        ("submit,run,cpus\n0,0,1\n".into(), "w: it has no usable job", "no run time"),
        ("submit,hours,cpus\n0,1,1\n".into(), "w: a table of jobs", "a column named run"),
        ("submit,run,cpus,role\n0,1,1,a b\n".into(), "w:2:4:", "role is \"a b\""),
        (scenario("role = 'a b'".into()), "w:3:8:", "a b"),
        ("hello\n".into(), "w: this is no workload", "submit, run and cpus"),
        (job("run = '9s..1s'".into()), "w:5:7:", "ends before it begins"),
        (job(String::new()), "w:1:1:", "run time"),
        (job("run = 1\ncount = 9999999".into()), "w: a scenario", "at most"),
        (job("run = 1\ncount = 99\napart = '99y'".into()), "w: its last", "too late"),
        (scenario("modle = 'batch'".into()), "w:3:1:", "unknown field `modle`"),
        (scenario("hold = '1m'".into()), "w:1:1:", "hold is not an option"),
        (
            format!("version = 2\nnew = 1\n{}", scenario(String::new())),
            "w: it has version 2",
            "up to 1",
        ),
    ] {
        let error = error(&text);
        assert!(error.starts_with(place) && error.contains(cause), "{error}");
    }
}

#[test]
fn sacct_jobs_are_split_by_node_and_steps_are_skipped() {
    let source = read(
        "JobID|JobName|User|Submit|Elapsed|AllocTRES
7|\"x|ann|2024-05-01T10:00:00|1-00:00:10|billing=8,cpu=8,gres/gpu=2,mem=4G,node=2
7.batch|batch||2024-05-01T10:00:00|1-00:00:10|cpu=4,mem=2G,node=1
8|y|bo|2024-05-01T10:00:30|00:00:00|
",
    );
    assert_eq!(tasks(&source), ["7 ann 0ns+86410s cpus:4;mem:2048;gpus:1"; 2]);
    assert_eq!(source.notes.0.iter().filter(|note| note.skipped).count(), 2);
    let old = read("JobID|Submit|Elapsed|AllocCPUS|ReqMem\n9|2020-01-01T00:00:00|05:30|4|1Gc\n");
    assert_eq!(tasks(&old), ["9 9 0ns+330s cpus:4;mem:4096"]);
}

#[test]
fn alibaba_pods_run_from_scheduling_to_deletion() {
    let text =
        "name,cpu_milli,memory_mib,num_gpu,gpu_milli,qos,creation_time,deletion_time,scheduled_time
p,1500,64,1,460,LS,10,100,30
q,1000,64,0,0,BE,20,100,
";
    let source = read(text);
    assert_eq!(tasks(&source), ["p p 0ns+70s cpus:1.5;mem:64;gpus:0.46"]);
    assert_eq!(source.notes.0.len(), 1);
    let by_user = read_by(text, Some(FrameworksBy::User)).unwrap_err();
    assert!(by_user.to_string().contains("no user column"));
}

/// Version 1, which every later release must read.
const RECORDING: &str = r#"{"event":"proffer_recording","version":1,"at":100.0}
{"event":"agent_added","id":"A","info":{"hostname":"a","resources":[{"name":"cpus","type":"SCALAR","scalar":{"value":4.0}}]},"at":100.0}
{"event":"task_started","id":"F/kept","task":{"framework":"etl","user":"u","role":"*","resources":{"cpus":1.0}},"at":101.0}
{"event":"task_started","id":"F/lost","task":{"framework":"etl","user":"u","role":"*","resources":{"cpus":2.0}},"at":102.0}
{"event":"from_the_future","at":105.0}
{"event":"proffer_recording","version":1,"at":200.0}
{"event":"task_started","id":"F/kept","task":{"framework":"etl","user":"u","role":"*","resources":{"cpus":1.0}},"at":201.0}
{"event":"task_ended","id":"F/kept","new_field":1,"at":211.0}
{"event":"task_en"#;

#[test]
fn a_recording_spans_a_restart_of_the_master() {
    let source = read_by(RECORDING, None).unwrap();
    assert_eq!(tasks(&source), ["F/kept etl 0ns+110s cpus:1", "F/lost etl 1s+3s cpus:2"]);
    assert_eq!(source.notes.0.len(), 2);
    assert_eq!(source.cluster.unwrap().total().to_string(), "cpus:4");
    assert!(
        error(&RECORDING.replace(":1,\"at\":200", ":2,\"at\":200"))
            .starts_with("w:6:1: it has version 2")
    );
}

#[test]
fn a_job_that_fits_no_agent_is_named_once() {
    let text = "job,submit,run,cpus,tasks\nsmall,0,1,2,1\nhuge,0,1,9,3\n";
    let Kind::Trace(mut workload) = read(text).kind else { panic!() };
    let mut notes = Notes::default();
    workload.fit_to(&Cluster::read("4x cpus:8").unwrap(), &mut notes);
    assert_eq!(workload.tasks.len(), 1);
    assert_eq!(notes.to_string(), "\nSkipped 1: job that fits no agent (huge needs cpus:9)");
}

#[test]
fn each_seed_draws_its_own_workload_from_a_built_in_scenario() {
    for (name, _) in built_in_scenarios() {
        let Kind::Scenario(scenario) = Source::read(name, Reading::default()).unwrap().kind else {
            panic!()
        };
        assert!(scenario.varies());
        assert_eq!(scenario.draw(1).tasks, scenario.draw(1).tasks);
        assert_ne!(scenario.draw(1).tasks, scenario.draw(2).tasks);
    }
}
