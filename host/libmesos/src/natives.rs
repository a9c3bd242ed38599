//! What every native method does: find its driver, catch what goes wrong, and give a `Status`.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, anyhow};
use jni::errors::ThrowRuntimeExAndDefault;
use jni::objects::{JClass, JObject};
use jni::signature::RuntimeMethodSignature;
use jni::{Env, EnvUnowned, JValue, JavaVM, jni_sig, jni_str, sys};
use proffer_client::driver::{Status, describe_panic};

use crate::{java, say};

/// The drivers of one kind. A Java object holds a number and not a pointer, so no use after
/// `finalize` can touch freed memory.
pub struct Registry<D>(Mutex<BTreeMap<i64, D>>);

pub trait Driver: Clone + Default + 'static {
    fn registry() -> &'static Registry<Self>;

    /// Aborts it, with this message for its `error` callback.
    fn fail(&self, message: String) -> Status;
}

impl<D> Registry<D> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<i64, D>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn handle(env: &mut Env, this: &JObject) -> jni::errors::Result<i64> {
    env.get_field(this, jni_str!("__driver"), jni_sig!("J"))?.j()
}

pub fn initialize<D: Driver>(mut env: EnvUnowned, this: JObject) {
    static LAST_HANDLE: AtomicI64 = AtomicI64::new(0);
    let handle = LAST_HANDLE.fetch_add(1, Ordering::Relaxed) + 1;
    D::registry().lock().insert(handle, D::default());
    env.with_env(|env| env.set_field(&this, jni_str!("__driver"), jni_sig!("J"), handle.into()))
        .resolve::<ThrowRuntimeExAndDefault>();
}

pub fn finalize<D: Driver>(mut env: EnvUnowned, this: JObject) {
    env.with_env(|env| handle(env, &this).map(|handle| drop(D::registry().lock().remove(&handle))))
        .resolve::<ThrowRuntimeExAndDefault>();
}

/// Runs the body of a method. An exception or a panic in it aborts the driver.
pub fn run<'a, D: Driver>(
    mut env: EnvUnowned<'a>,
    this: &JObject,
    method: &str,
    body: impl FnOnce(&mut Env, &D) -> Result<Status>,
) -> JObject<'a> {
    let with_status = |env: &mut Env<'a>| -> Result<_> {
        let handle = handle(env, this)?;
        let driver =
            D::registry().lock().get(&handle).cloned().context("the driver has been finalized")?;
        let status = catch_unwind(AssertUnwindSafe(|| body(env, &driver)));
        let status = status.unwrap_or_else(|panic| Err(anyhow!(describe_panic(&*panic))));
        let status = status.unwrap_or_else(|error| {
            driver.fail(format!("{method} failed: {:#}", java::explain(env, error)))
        });
        let class = java::protos_class(env, this, "Status")?;
        let signature =
            RuntimeMethodSignature::from_str(format!("(I){}", java::protos_type("Status")))?;
        let number = [JValue::Int(status as i32)];
        Ok(env
            .call_static_method(class, jni_str!("valueOf"), signature.method_signature(), &number)?
            .l()?)
    };
    // An exception is what is left when not even a status can be made.
    env.with_env(|env| with_status(env).map_err(Exception::Other))
        .resolve::<ThrowRuntimeExAndDefault>()
}

/// What the JVM is thrown, which must be a standard error.
#[derive(Debug, thiserror::Error)]
enum Exception {
    #[error(transparent)]
    Jni(#[from] jni::errors::Error),
    #[error("{0:#}")]
    Other(anyhow::Error),
}

/// Exports the native methods of a driver's class. An overloaded one needs the symbol that spells out
/// its arguments, and the others do without.
macro_rules! natives {
    (
        $class:literal, $kind:ty, |$env:ident, $this:ident, $driver:ident|
        $($symbol:literal ($($argument:ident: $type:ty),*) => $body:expr;)*
    ) => {
        $crate::natives::natives!(@export $class "initialize",
            fn(env: jni::EnvUnowned, this: JObject) { $crate::natives::initialize::<$kind>(env, this) });
        $crate::natives::natives!(@export $class "finalize",
            fn(env: jni::EnvUnowned, this: JObject) { $crate::natives::finalize::<$kind>(env, this) });
        $($crate::natives::natives!(@export $class $symbol,
            fn<'a>(env: jni::EnvUnowned<'a>, $this: JObject $(, $argument: $type)*) -> JObject<'a> {
                let method = $symbol.split("__").next().unwrap_or_default();
                #[allow(unused_variables)]
                let body = |$env: &mut jni::Env, $driver: &$kind| Ok($body);
                $crate::natives::run(env, &$this, method, body)
            });)*
    };
    (@export $class:literal $symbol:literal, fn $($rest:tt)*) => {
        const _: () = {
            // SAFETY: the name is that of a method of the bindings, which no other library exports.
            #[allow(unsafe_code)]
            #[unsafe(export_name = concat!("Java_org_apache_mesos_", $class, "_", $symbol))]
            extern "system" fn native $($rest)*
        };
    };
}
pub(crate) use natives;

natives!(@export "MesosNativeLibrary" "_1version",
    fn<'a>(env: EnvUnowned<'a>, _class: JClass) -> JObject<'a> { version(env) });

fn version(mut env: EnvUnowned) -> JObject {
    let numbers =
        proffer_mesos::MESOS_VERSION.split('.').map(|it| JValue::Long(it.parse().unwrap_or(0)));
    let (class, numbers) =
        (jni_str!("org/apache/mesos/MesosNativeLibrary$Version"), Vec::from_iter(numbers));
    env.with_env(|env| env.new_object(class, jni_sig!("(JJJ)V"), &numbers))
        .resolve::<ThrowRuntimeExAndDefault>()
}

/// Tells the bindings that the library is there, however it came to be loaded.
///
/// # Safety
/// `vm` must point to the running JVM.
#[allow(unsafe_code)]
// SAFETY: each JNI library has this symbol, and the JVM looks it up in that library alone.
#[unsafe(no_mangle)]
unsafe extern "system" fn JNI_OnLoad(vm: *mut sys::JavaVM, _: *mut c_void) -> sys::jint {
    // SAFETY: the JVM passes itself.
    let vm = unsafe { JavaVM::from_raw(vm) };
    let told = vm.attach_current_thread(|env| {
        let class = jni_str!("org/apache/mesos/MesosNativeLibrary");
        env.set_static_field(class, jni_str!("loaded"), jni_sig!("Z"), true.into())
    });
    told.unwrap_or_else(|error| say(format_args!("cannot find Mesos's Java bindings: {error}")));
    sys::JNI_VERSION_1_6
}
