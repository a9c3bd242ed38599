//! The tasks that a scheduler's driver has launched, until each has ended.
//!
//! A master can fail after it has accepted a launch and before the agent has it. Many frameworks
//! never reconcile, and would wait for that task for ever. So the driver asks, and passes on only the
//! answer that the task is lost: any other would be news out of turn, without the executor's data.

use std::collections::BTreeMap;

use proffer_mesos::scheduler::{Call, call};
use proffer_mesos::v1::task_status::{Reason, Source};
use proffer_mesos::v1::{AgentId, TaskId, TaskState, TaskStatus};

/// Far fewer than a call has room for.
const MAX_ASKED_AT_ONCE: usize = 10_000;

#[derive(Default)]
pub(super) struct Launches(BTreeMap<TaskId, Launch>);

#[derive(Default)]
struct Launch {
    agent: AgentId,
    /// No master has said anything of it since it may have been lost.
    is_in_doubt: bool,
    /// The driver has asked about it, and the framework has not since.
    answer_is_own: bool,
    is_being_killed: bool,
    /// Once it has ended: for how many more inquiries an answer to the driver may be on its way.
    lingers: Option<u8>,
}

impl Launches {
    /// Notes a call of the framework, and gives a KILL its agent.
    pub fn note_call(&mut self, call: &mut Call) {
        for task in call.accept.iter().flat_map(|it| &it.operations).flat_map(|it| it.tasks()) {
            let launch = || Launch { agent: task.agent_id.clone(), ..Launch::default() };
            let known = self.0.entry(task.task_id.clone()).or_insert_with(launch);
            if known.lingers.is_some() {
                *known = launch();
            }
        }
        if let Some(kill) = &mut call.kill
            && let Some(launch) = self.0.get_mut(&kill.task_id)
        {
            launch.is_being_killed = true;
            kill.agent_id.get_or_insert_with(|| launch.agent.clone());
        }
        match call.reconcile.as_ref().map(|it| &it.tasks[..]) {
            Some([]) => self.0.values_mut().for_each(|launch| launch.answer_is_own = false),
            asked => asked.into_iter().flatten().for_each(|task| {
                self.0.entry(task.task_id.clone()).and_modify(|it| it.answer_is_own = false);
            }),
        }
    }

    /// Notes a status, gives it its agent, and says whether the framework should hear it.
    pub fn note_status(&mut self, status: &mut TaskStatus) -> bool {
        use TaskState::*;
        let Some(launch) = self.0.get_mut(&status.task_id) else { return true };
        status.agent_id.get_or_insert_with(|| launch.agent.clone());
        let is_answer =
            status.source() == Source::Master && status.reason() == Reason::Reconciliation;
        let is_lost = matches!(
            status.state(),
            TaskLost | TaskDropped | TaskGone | TaskGoneByOperator | TaskUnknown | TaskUnreachable
        );
        launch.is_in_doubt = false;
        if is_answer && launch.answer_is_own && (!is_lost || launch.lingers.is_some()) {
            return false;
        }
        if status.state().is_terminal() || status.state() == TaskUnknown {
            match launch.answer_is_own && !is_answer {
                true => launch.lingers = Some(2),
                false => _ = self.0.remove(&status.task_id),
            }
        }
        true
    }

    pub fn doubt_all(&mut self) {
        self.0.values_mut().for_each(|launch| launch.is_in_doubt = true);
    }

    pub fn doubt(&mut self, accept: &call::Accept) {
        for task in accept.operations.iter().flat_map(|it| it.tasks()) {
            self.0.entry(task.task_id.clone()).and_modify(|it| it.is_in_doubt = true);
        }
    }

    /// The calls that settle what is in doubt. A master that awaits a task's agent answers none, so
    /// these are made again until one does.
    pub fn inquiries(&mut self) -> Vec<Call> {
        self.0.retain(|_, launch| {
            launch.lingers = launch.lingers.map(|inquiries| inquiries - 1);
            launch.is_in_doubt &= launch.lingers.is_none();
            launch.lingers != Some(0)
        });
        let (mut calls, mut asked) = (Vec::new(), Vec::new());
        for (id, launch) in self.0.iter_mut().filter(|it| it.1.is_in_doubt).take(MAX_ASKED_AT_ONCE)
        {
            launch.answer_is_own = true;
            asked.push((id.clone(), Some(launch.agent.clone())));
            if launch.is_being_killed {
                let mut call = Call::kill(id.clone());
                call.kill.iter_mut().for_each(|kill| kill.agent_id = Some(launch.agent.clone()));
                calls.push(call);
            }
        }
        calls.extend((!asked.is_empty()).then(|| Call::reconcile(asked)));
        calls
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proffer_mesos::v1::TaskInfo;

    use super::*;

    fn in_doubt() -> Launches {
        let task = TaskInfo { task_id: "t".into(), agent_id: "a".into(), ..Default::default() };
        let mut launches = Launches::default();
        launches.note_call(&mut Call::launch(&"o".into(), vec![task], Duration::ZERO));
        assert_eq!(launches.inquiries(), []);
        launches.doubt_all();
        assert_eq!(launches.inquiries(), [Call::reconcile([("t".into(), Some("a".into()))])]);
        launches
    }

    fn answer(state: TaskState) -> TaskStatus {
        let mut status =
            TaskStatus { task_id: "t".into(), state: state.into(), ..Default::default() };
        status.set_source(Source::Master);
        status.set_reason(Reason::Reconciliation);
        status
    }

    #[test]
    fn of_the_answers_to_its_own_question_the_framework_hears_only_a_loss() {
        use TaskState::*;
        for (state, is_heard) in [(TaskRunning, false), (TaskFinished, false), (TaskLost, true)] {
            let (mut launches, mut status) = (in_doubt(), answer(state));
            assert_eq!(launches.note_status(&mut status), is_heard, "{state:?}");
            assert_eq!((status.agent_id, launches.inquiries()), (Some("a".into()), Vec::new()));
        }
    }

    #[test]
    fn an_answer_that_comes_after_the_real_end_is_not_heard() {
        let (mut launches, mut end) = (in_doubt(), answer(TaskState::TaskFinished));
        end.set_source(Source::Executor);
        assert!(launches.note_status(&mut end));
        assert!(!launches.note_status(&mut answer(TaskState::TaskUnknown)));
        assert_eq!([launches.inquiries(), launches.inquiries()], [[], []]);
        assert!(launches.0.is_empty());
    }

    #[test]
    fn a_framework_that_asks_too_gets_its_answer() {
        for asked in [Vec::new(), vec![("t".into(), None)]] {
            let mut launches = in_doubt();
            launches.note_call(&mut Call::reconcile(asked));
            assert!(launches.note_status(&mut answer(TaskState::TaskRunning)));
        }
    }

    #[test]
    fn a_kill_names_its_agent_and_is_repeated_to_the_next_master() {
        let (mut launches, mut kill) = (in_doubt(), Call::kill("t".into()));
        launches.note_call(&mut kill);
        assert_eq!(kill.kill.as_ref().unwrap().agent_id, Some("a".into()));
        assert_eq!(launches.inquiries()[0], kill);
    }
}
