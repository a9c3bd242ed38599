//! `MesosExecutorDriver`

use anyhow::Result;
use jni::Env;
use jni::objects::JObject;
use proffer_client::driver::{ExecutorDriver, ExecutorEvent, Status};

use crate::java::{Argument, Listener, bytes, message};
use crate::natives::{Driver, Registry, natives};
use crate::say;

impl Driver for ExecutorDriver {
    fn registry() -> &'static Registry<Self> {
        static DRIVERS: Registry<ExecutorDriver> = Registry::new();
        &DRIVERS
    }

    fn fail(&self, message: String) -> Status {
        self.fail(message)
    }
}

natives! {
    "MesosExecutorDriver", ExecutorDriver, |env, this, driver|
    "start"() => start(env, &this, driver)?;
    "stop"() => driver.stop();
    "abort"() => driver.abort();
    "join"() => driver.join();
    "sendStatusUpdate"(status: JObject) => driver.update(message(env, &status)?);
    "sendFrameworkMessage"(data: JObject) => driver.message(bytes(env, &data)?);
}

fn start(env: &mut Env, this: &JObject, driver: &ExecutorDriver) -> Result<Status> {
    let executor = Listener::of(env, this, "Executor")?;
    Ok(driver.start(move |_, event| pass_on(&executor, event)))
}

fn pass_on(executor: &Listener, event: ExecutorEvent) -> Result<(), String> {
    let (method, arguments) = match event {
        ExecutorEvent::Registered(it) => {
            let own = Argument::message("ExecutorInfo", &it.executor_info);
            let framework = Argument::message("FrameworkInfo", &it.framework_info);
            ("registered", vec![own, framework, Argument::message("SlaveInfo", &it.agent_info)])
        }
        ExecutorEvent::Reregistered(agent) => {
            ("reregistered", vec![Argument::message("SlaveInfo", &*agent)])
        }
        ExecutorEvent::Disconnected => ("disconnected", Vec::new()),
        ExecutorEvent::Launch(task) => ("launchTask", vec![Argument::message("TaskInfo", &*task)]),
        ExecutorEvent::Kill(task) => ("killTask", vec![Argument::message("TaskID", &task)]),
        ExecutorEvent::Message(data) => ("frameworkMessage", vec![Argument::Bytes(data)]),
        ExecutorEvent::Shutdown => ("shutdown", Vec::new()),
        ExecutorEvent::CallFailed(why) => {
            say(why);
            return Ok(());
        }
        ExecutorEvent::Error(why) => {
            say(format_args!("the executor's driver has aborted: {why}"));
            ("error", vec![Argument::Text(why)])
        }
    };
    executor.call(method, arguments)
}
