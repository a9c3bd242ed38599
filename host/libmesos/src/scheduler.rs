//! `MesosSchedulerDriver`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use jni::Env;
use jni::objects::JObject;
use proffer_client::driver::{Acknowledgements, SchedulerDriver, SchedulerEvent, Status};
use proffer_client::{Client, Credential, Options, credential_from_environment};
use proffer_mesos::scheduler::{Call, OfferConstraints, call};
use proffer_mesos::v1::offer::Operation;
use proffer_mesos::v1::{self, Filters, TaskState};
use prost::Message;

use crate::java::{Argument, Listener, bytes, each, explain, field, message, protos_type, string};
use crate::natives::{Driver, Registry, natives};
use crate::say;

impl Driver for SchedulerDriver {
    fn registry() -> &'static Registry<Self> {
        static DRIVERS: Registry<SchedulerDriver> = Registry::new();
        &DRIVERS
    }

    fn fail(&self, message: String) -> Status {
        self.fail(message)
    }
}

natives! {
    "MesosSchedulerDriver", SchedulerDriver, |env, this, driver|
    "start"() => start(env, &this, driver)?;
    "stop"(failover: bool) => driver.stop(failover);
    "abort"() => driver.abort();
    "join"() => driver.join();
    "acceptOffers"(offers: JObject, operations: JObject, filters: JObject) => {
        let (offers, operations) = (each(env, &offers, message)?, each(env, &operations, message)?);
        driver.send(Call::accept(offers, operations, message::<Filters>(env, &filters)?))
    };
    "launchTasks__Ljava_util_Collection_2Ljava_util_Collection_2Lorg_apache_mesos_Protos_00024Filters_2"(
        offers: JObject, tasks: JObject, filters: JObject
    ) => {
        let (offers, launch) = (each(env, &offers, message)?, Operation::launch(each(env, &tasks, message)?));
        driver.send(Call::accept(offers, vec![launch], message::<Filters>(env, &filters)?))
    };
    "launchTasks__Lorg_apache_mesos_Protos_00024OfferID_2Ljava_util_Collection_2Lorg_apache_mesos_Protos_00024Filters_2"(
        offer: JObject, tasks: JObject, filters: JObject
    ) => {
        let (offer, tasks) = (message(env, &offer)?, each(env, &tasks, message)?);
        driver.send(Call::launch(&offer, tasks, message::<Filters>(env, &filters)?))
    };
    "declineOffer"(offer: JObject, filters: JObject) =>
        driver.send(Call::decline([message(env, &offer)?], message::<Filters>(env, &filters)?));
    "killTask"(task: JObject) => driver.send(Call::kill(message(env, &task)?));
    "reviveOffers__"() => driver.send(Call::revive(Vec::new()));
    "suppressOffers__"() => driver.send(Call::suppress(Vec::new()));
    "reviveOffers__Ljava_util_Collection_2"(roles: JObject) =>
        send_for_roles(driver, Call::revive, each(env, &roles, string)?);
    "suppressOffers__Ljava_util_Collection_2"(roles: JObject) =>
        send_for_roles(driver, Call::suppress, each(env, &roles, string)?);
    "acknowledgeStatusUpdate"(status: JObject) => {
        ensure!(!acknowledges_implicitly(env, &this)?, "this driver has implicit acknowledgements");
        driver.acknowledge(&message(env, &status)?)
    };
    "reconcileTasks"(statuses: JObject) => {
        let statuses = each(env, &statuses, message::<v1::TaskStatus>)?.into_iter();
        driver.send(Call::reconcile(statuses.map(|status| (status.task_id, status.agent_id))))
    };
    "requestResources"(requests: JObject) => {
        let request = Some(call::Request { requests: each(env, &requests, message)? });
        driver.send(Call { request, ..Call::of_type(call::Type::Request) })
    };
    "sendFrameworkMessage"(executor: JObject, agent: JObject, data: JObject) => {
        let (executor_id, agent_id) = (message(env, &executor)?, message(env, &agent)?);
        let message = Some(call::Message { executor_id, agent_id, data: bytes(env, &data)? });
        driver.send(Call { message, ..Call::of_type(call::Type::Message) })
    };
    "updateFramework"(framework: JObject, suppressed: JObject) =>
        driver.send(update(env, &framework, &suppressed, None)?);
    "updateFrameworkWithConstraints"(framework: JObject, suppressed: JObject, constraints: JObject) => {
        let constraints = message(env, &constraints)?;
        driver.send(update(env, &framework, &suppressed, Some(constraints))?)
    };
}

/// In the bindings an empty list means no role, and in a call it means all.
fn send_for_roles(
    driver: &SchedulerDriver,
    call: fn(Vec<String>) -> Call,
    roles: Vec<String>,
) -> Status {
    if roles.is_empty() { driver.status() } else { driver.send(call(roles)) }
}

fn update(
    env: &mut Env,
    framework: &JObject,
    suppressed: &JObject,
    offer_constraints: Option<OfferConstraints>,
) -> Result<Call> {
    let (framework_info, suppressed_roles) =
        (message(env, framework)?, each(env, suppressed, string)?);
    let update = call::UpdateFramework { framework_info, suppressed_roles, offer_constraints };
    Ok(Call { update_framework: Some(update), ..Call::of_type(call::Type::UpdateFramework) })
}

fn acknowledges_implicitly(env: &mut Env, this: &JObject) -> Result<bool> {
    Ok(field(env, this, "implicitAcknowledgements", "Z")?.z()?)
}

fn start(env: &mut Env, this: &JObject, driver: &SchedulerDriver) -> Result<Status> {
    let scheduler = Listener::of(env, this, "Scheduler")?;
    let acknowledgements = match acknowledges_implicitly(env, this)? {
        true => Acknowledgements::Implicit,
        false => Acknowledgements::Explicit,
    };
    let handle = move |_: &_, event| pass_on(&scheduler, event);
    Ok(match client(env, this).and_then(|client| Ok((client, terms(env, this)?))) {
        Ok((client, terms)) => driver.start(client, terms, acknowledgements, handle),
        Err(error) => driver.refuse_to_start(format!("{:#}", explain(env, error)), handle),
    })
}

fn terms(env: &mut Env, this: &JObject) -> Result<call::Subscribe> {
    let framework = field(env, this, "framework", &protos_type("FrameworkInfo"))?.l()?;
    let mut terms = call::Subscribe::from(message::<v1::FrameworkInfo>(env, &framework)?);
    // Bindings before 1.9 have no such field.
    let suppressed = field(env, this, "suppressedRoles", "Ljava/util/Collection;");
    env.exception_clear();
    if let Some(roles) = suppressed.ok().and_then(|it| it.l().ok()).filter(|it| !it.is_null()) {
        terms.suppressed_roles = each(env, &roles, string)?;
    }
    Ok(terms)
}

/// `Protos.Credential`, which no v1 call carries.
#[derive(Message)]
struct GivenCredential {
    #[prost(string, required, tag = 1)]
    principal: String,
    #[prost(string, optional, tag = 2)]
    secret: Option<String>,
}

fn client(env: &mut Env, this: &JObject) -> Result<Client> {
    let master = field(env, this, "master", "Ljava/lang/String;")?.l()?;
    let mut master = string(env, &master)?;
    if let Some(path) = master.strip_prefix("file://") {
        master = std::fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    }
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let given = field(env, this, "credential", &protos_type("Credential"))?.l()?;
    let credential = if !given.is_null() {
        let GivenCredential { principal, secret } = message(env, &given)?;
        Some(Credential { principal, secret: secret.unwrap_or_default().into() })
    } else if let Some(path) = variable("PROFFER_CREDENTIAL") {
        Some(Credential::read(path.as_ref())?)
    } else {
        credential_from_environment()?
    };
    // The variables of Mesos's own library work too.
    let tls = variable("LIBPROCESS_SSL_ENABLED").is_some_and(|it| it == "1" || it == "true");
    let ca_file =
        variable("PROFFER_CA_FILE").or(variable("LIBPROCESS_SSL_CA_FILE").filter(|_| tls));
    let master = master.parse().context("cannot use the master's address")?;
    Ok(Client::new(Options { master, credential, ca_file: ca_file.map(PathBuf::from), tls })?)
}

fn pass_on(scheduler: &Listener, event: SchedulerEvent) -> Result<(), String> {
    let agent = |id| Argument::message("SlaveID", &id);
    let executor = |id| Argument::message("ExecutorID", &id);
    let master = |info| Argument::message("MasterInfo", &info);
    let (method, arguments) = match event {
        SchedulerEvent::Registered(id, info) => {
            ("registered", vec![Argument::message("FrameworkID", &id), master(info)])
        }
        SchedulerEvent::Reregistered(info) => {
            say(format_args!("subscribed again, to {}:{}", info.hostname(), info.port));
            ("reregistered", vec![master(info)])
        }
        SchedulerEvent::Disconnected(why) => {
            say(format_args!("{why}; subscribing again"));
            ("disconnected", Vec::new())
        }
        SchedulerEvent::CannotSubscribe(why) => {
            say(format_args!("{why}; trying again"));
            return Ok(());
        }
        SchedulerEvent::CallFailed(why) => {
            say(why);
            return Ok(());
        }
        SchedulerEvent::Offers(offers) => {
            let offers = offers.iter().map(Message::encode_to_vec).collect();
            ("resourceOffers", vec![Argument::Messages("Offer", offers)])
        }
        SchedulerEvent::Rescinded(offer) => {
            ("offerRescinded", vec![Argument::message("OfferID", &offer)])
        }
        SchedulerEvent::Update(status) => {
            say_why_it_failed(&status);
            ("statusUpdate", vec![Argument::message("TaskStatus", &*status)])
        }
        SchedulerEvent::Message(it) => (
            "frameworkMessage",
            vec![executor(it.executor_id), agent(it.agent_id), Argument::Bytes(it.data)],
        ),
        SchedulerEvent::AgentLost(id) => ("slaveLost", vec![agent(id)]),
        SchedulerEvent::ExecutorLost(id, on, status) => {
            ("executorLost", vec![executor(id), agent(on), Argument::Int(status)])
        }
        SchedulerEvent::Error(why) => {
            say(format_args!("the scheduler's driver has aborted: {why}"));
            ("error", vec![Argument::Text(why)])
        }
    };
    scheduler.call(method, arguments)
}

/// Spark logs a task's state without its message, and may then wait for ever.
fn say_why_it_failed(status: &v1::TaskStatus) {
    let state = status.state();
    let is_wanted = matches!(state, TaskState::TaskFinished | TaskState::TaskKilled);
    if let Some(why) = status.message.as_ref().filter(|_| state.is_terminal() && !is_wanted) {
        say(format_args!("task {} is {}: {why:.1000}", status.task_id, state.as_str_name()));
    }
}
