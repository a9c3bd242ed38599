//! One bad row costs one row, and no resource goes unmentioned.

use super::*;

const PODS: &str = "name,cpu_milli,num_gpu,gpu_milli,creation_time,deletion_time,scheduled_time";

fn notes(source: &Source) -> String {
    source.notes.to_string()
}

#[test]
fn every_reader_skips_a_bad_row_wherever_it_is_and_refuses_a_file_of_them() {
    let swf = "1 0 0 60 2 -1 -1 2 90 -1 1 1 1 -1 1 -1 -1 -1";
    let sacct = "JobID|Submit|Elapsed|AllocTRES";
    let slurm = "1|2024-05-01T10:00:00|00:10:00|cpu=2";
    let (csv, job) = ("job,submit,run,cpus", "a,2024-05-01,60,2");
    for (head, good, bad, cause) in [
        (csv, job, "b,2024-05-01,60,many", "cpus is \"many\""),
        (csv, job, "b,never,60,2", "submit is \"never\""),
        (csv, job, "b,c,2024-05-01,60,2", "more columns"),
        (csv, job, "b,2024-05-01", "fewer columns"),
        (csv, job, "\"b,2024-05-01,60,2", "quote is left open"),
        (csv, "\"a\",2024-05-01,60,2", "\"b,2024-05-01,60,2", "quote is left open"),
        (csv, job, "\0\0\0", "fewer columns"),
        (sacct, slurm, "2|2024-05-01T10:00:00|INVALID|cpu=2", "Elapsed is"),
        (sacct, slurm, "2|2024-05-01T10:00:00|00:10:00|2", "write pairs"),
        (PODS, "p,1000,0,0,0,9,0", "q,x,0,0,0,9,0", "cpu_milli is"),
        ("; MaxProcs: 4", swf, "2 0 0", "18 fields"),
        ("; MaxProcs: 4", swf, &swf.replace("60", "x"), "x is not a number"),
    ] {
        for at in 0..3 {
            let mut rows = vec![head, good, good];
            rows.insert(at + 1, bad);
            let source = read(rows.join("\n"));
            assert_eq!(tasks(&source).len(), 2, "{rows:?}");
            let [note] = &source.notes.0[..] else { panic!("{}", notes(&source)) };
            let example = &note.examples[0];
            assert!(note.skipped && note.count == 1, "{note}");
            assert!(
                example.starts_with(&format!("line {}: ", at + 2)) && example.contains(cause),
                "{note}"
            );
        }
        let refusal = error(&[head, good, bad, bad].join("\n"));
        assert!(refusal.starts_with("w:3:") && refusal.contains(cause), "{refusal}");
        assert!(refusal.ends_with("2 of 3 rows"), "{refusal}");
    }
}

#[test]
fn a_damaged_line_of_a_recording_costs_no_other() {
    let source = read(RECORDING.replace("105.0}\n", "105.0}\n\0\0\n"));
    assert_eq!(tasks(&source).len(), 2);
    assert!(notes(&source).contains("Skipped 1: line that cannot be read (line 6: "));
}

#[test]
fn steps_do_not_make_unreadable_jobs_look_few() {
    let job = |id, elapsed| format!("{id}|0|{elapsed}|2\n{id}.batch|0|9|2\n{id}.extern|0|9|2\n");
    let text =
        ["JobID|Submit|Elapsed|NCPUS\n".into(), job(1, "9"), job(2, "?"), job(3, "?")].concat();
    assert!(error(&text).ends_with("2 of 3 rows"));
}

#[test]
fn an_ambiguous_value_stops_the_file_however_rare_it_is() {
    for large in ["1.200", "1 200", "1.200.000"] {
        assert!(
            error(&format!("submit;run;cpus\n0;5;1\n0;5;1\n0;{large};1\n")).starts_with("w:4:2: ")
        );
    }
}

#[test]
fn a_cell_in_quotes_may_hold_separators_quotes_and_lines() {
    let source = read("job,submit,run,cpus\n\"a,\n\n\"\"b\"\"\nc\",0,9,1\n6\" d,0,9,1\ne,0,9,x\n");
    let Kind::Trace(workload) = &source.kind else { panic!() };
    let names = Vec::from_iter(workload.jobs.iter().map(|job| &*job.name));
    assert_eq!(names, ["a,\n\n\"b\"\nc", "6\" d"]);
    assert!(notes(&source).contains("line 7: cpus"));
}

#[test]
fn bars_in_slurms_free_text_are_skipped_only_where_they_are_ambiguous() {
    let rows = |header: &str, row: &str| read(format!("{header}\n1|a|0|9|b|2\n{row}\n"));
    let certain = rows("JobID|Partition|Submit|Elapsed|Constraints|NCPUS", "2|a|0|9|x|y|z|3");
    assert_eq!(tasks(&certain)[1], "2 2 0ns+9s cpus:3");
    let unsure = rows("JobID|JobName|Submit|Elapsed|Comment|NCPUS", "2|a|5|0|9|b|3");
    assert_eq!(tasks(&unsure).len(), 1);
    assert!(notes(&unsure).contains("line 3: it has more columns"));
}

#[test]
fn a_slurm_job_takes_each_value_from_the_first_column_that_has_it() {
    for (columns, cells, demands) in [
        ("AllocTRES", "cpu=2,gres/gpu=2,gres/gpu:a100=2,gres/gpumem=9G", &["cpus:2;gpus:2"][..]),
        ("AllocTRES|ReqTRES", "|cpu=2,mem=1G,gres/gpu=1", &["cpus:2;mem:1024;gpus:1"]),
        ("AllocTRES|ReqTRES", "cpu=4|cpu=2,mem=1G", &["cpus:4;mem:1024"]),
        ("AllocCPUS|ReqCPUS|ReqMem", "|2|1Gc", &["cpus:2;mem:2048"]),
        ("AllocTRES|AllocGRES", "cpu=2|gpu:a100:1(IDX:0,1),7696487:2", &["cpus:2;gpus:3"]),
        ("NCPUS|NNodes|ReqGRES", "4|2|gpu:k80", &["cpus:2;gpus:1"; 2]),
        ("NCPUS|NNodes|AllocGRES", "4|2|gpu:1", &["cpus:2;gpus:1", "cpus:2"]),
        ("NCPUS|GPUs|Mem GB", "4|2|1", &["cpus:4;mem:1024;gpus:2"]),
    ] {
        let source = read(format!("JobID|Submit|Elapsed|{columns}\n1|0|9|{cells}\n"));
        let expected: Vec<_> = demands.iter().map(|it| format!("1 1 0ns+9s {it}")).collect();
        assert_eq!(tasks(&source), expected, "{columns}");
        assert!(source.notes.0.iter().all(|note| !note.skipped), "{}", notes(&source));
    }
    let source = read(
        "JobID|UID|Eligible|ElapsedRaw|Start|End|NCPUS
1|7|2024-05-01T10:00:00||2024-05-01T10:01:00|2024-05-01T10:02:00|2
2|7|2024-05-01T10:00:00||2024-05-01T10:01:00|Unknown|2",
    );
    assert_eq!(tasks(&source), ["1 7 0ns+60s cpus:2"]);
    assert!(notes(&source).contains("job with no run time (line 3)"));
}

#[test]
fn a_cell_that_sacct_cut_short_is_not_read_as_if_it_were_whole() {
    let head = "JobID  Submit Elapsed  AllocTRES \n------ ------ ------- ---------- \n";
    let cut = error(&format!("{head}1           0       9 cpu=2,gre+ \n"));
    assert!(cut.starts_with("w:3:4: ") && cut.contains("--parsable2"), "{cut}");
    assert!(error(&format!("{head}1234567 0 9 cpu=2\n")).contains("does not line up"));
}

#[test]
fn resources_are_read_under_common_names_or_else_named() {
    let source =
        read("submit,start,end,vCPUs,Memory (GB),num_gpus,a,b,c,d,e,f,TPUs\n0,5,14,2,4,1,,,,,,,8");
    assert_eq!(tasks(&source), ["job-1 job-1 0ns+9s cpus:2;mem:4096;gpus:1"]);
    for (source, named) in [
        (source, "resources, which are not simulated (TPUs)"),
        (
            read("JobID|Submit|Elapsed|NCPUS|MaxRSS|AveCPU|Licenses\n1|0|9|2|||x"),
            "simulated (Licenses)",
        ),
        (
            read("JobID|Submit|Elapsed|AllocTRES\n1|0|9|billing=2,cpu=2,gres/fpga=1"),
            "simulated (gres/fpga)",
        ),
        (read("JobID|Submit|Elapsed|NCPUS|AllocGRES\n1|0|9|2|mic:2"), "simulated (mic)"),
        (read(format!("{PODS},fpgas\np,1000,0,0,0,9,0,1")), "simulated (fpgas)"),
        (read("submit,run,cpus,mem\n0,9,,64"), "gives no cpus"),
    ] {
        assert!(notes(&source).contains(named), "{}", notes(&source));
    }
    assert_eq!(tasks(&read(format!("{PODS}\np,1000,,500,0,9,0"))), ["p p 0ns+9s cpus:1;gpus:0.5"]);
}

#[test]
fn a_column_that_is_empty_throughout_counts_as_absent() {
    for text in [
        "job,user,submit,run,cpus\n1,,0,9,1\n2,,0,9,1",
        "JobID|User|Submit|Elapsed|NCPUS\n1||0|9|1\n2||0|9|1",
    ] {
        assert_eq!(tasks(&read(text)), ["1 1 0ns+9s cpus:1", "2 2 0ns+9s cpus:1"]);
        let by_user = read_by(text, Some(FrameworksBy::User)).unwrap_err().to_string();
        assert!(by_user.contains("an empty one"), "{by_user}");
    }
    let partly = read("job,user,submit,run,cpus\n1,ann,0,9,1\n2,,0,9,1");
    assert!(notes(&partly).contains("no user, put in the framework \"unknown\" (line 3)"));
}

#[test]
fn swf_stretches_are_joined_where_no_row_sums_them_up() {
    let source = read(
        "; MaxNodes: 2
; MaxProcs: 8(4 4)
1 10 0 40 -1 -1 1024 2 90 0 2 1 1 -1 1 -1 -1 -1
2 15 0 5 1 -1 -1 1 90 -1 1 1 1 -1 1 -1 -1 -1
1 -1 50 20 2 -1 -1 2 90 -1 4 1 1 -1 1 -1 -1 -1",
    );
    assert_eq!(tasks(&source), ["job-1 user-1 0ns+60s cpus:2;mem:2", "job-2 user-1 5s+5s cpus:1"]);
    assert_eq!(source.cluster.unwrap().total().to_string(), "cpus:8");
}

#[test]
fn a_job_is_left_out_whole_if_its_largest_task_fits_no_agent() {
    let text = "JobID|Submit|Elapsed|AllocTRES\n1|0|9|cpu=2,gres/gpu=3,node=2";
    let Kind::Trace(mut workload) = read(text).kind else { panic!() };
    workload.fit_to(&Cluster::read("4x cpus:8;gpus:1").unwrap(), &mut Notes::default());
    assert_eq!(workload.tasks, []);
}

#[test]
fn a_refusal_names_its_cause() {
    let scenario = |rest| format!("[[framework]]\nname = 'a'\n{rest}");
    for (text, cause) in [
        (
            "JobID|JobName|AllocCPUS|State\n1|a|2|FAILED".into(),
            "sacct's output needs columns named Submit and Elapsed",
        ),
        ("User|Submit|Elapsed|AllocTRES\na|0|9|cpu=2".into(), "needs a column named JobID"),
        (
            "name,cpu_milli,creation_time\np,1,0".into(),
            "columns named scheduled_time and deletion_time",
        ),
        ("etl,ann,2024-05-01,15m,cpu\nml,bo,2024-05-01,5m,gpu".into(), "header is missing"),
        ("12   ann 2024-05-01T10:00:00   00:10:00".into(), "header is missing"),
        ("PK\x03\x04\x14\0".into(), "zip archive"),
        (
            scenario("copies = -1"),
            "w:3:10: framework[0].copies takes a whole number, 0 or more, not -1",
        ),
        (scenario("stays = 'yes'"), "stays takes true or false, not \"yes\""),
        (scenario("jobs = 3"), "jobs takes a list, not 3"),
        (scenario("labels = { a = 1 }"), "labels.a takes text in quotes, not 1"),
        (scenario("model = 1"), "model takes a name in quotes"),
        (scenario("refuse = true"), "refuse: write a number, or text in quotes"),
        (scenario("[roles]\nweb = 2"), "roles.web takes keys with values, not 2"),
    ] {
        let error = error(&text);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_file_that_went_through_another_tool_gives_the_same_jobs() {
    for text in [
        "JobID|JobName|Submit|Elapsed|NCPUS\n1|two\n\nlines|0|9|2\n",
        "\"JobID\"|\"Submit\"|\"Elapsed\"|\"NCPUS\"\n\"1\"|\"0\"|\"9\"|\"2\"\n",
        "job,submit,run,cpus\n1,0,9,2\nTotal,0,9,2\n",
    ] {
        assert_eq!(tasks(&read(text)), ["1 1 0ns+9s cpus:2"], "{text}");
    }
    let sorted = RECORDING.replacen(
        r#""event":"proffer_recording","version":1"#,
        r#""version": 1, "event": "proffer_recording""#,
        1,
    );
    assert_eq!(tasks(&read(sorted)), tasks(&read(RECORDING)));
}
