//! Values on their way to and from Java.

use anyhow::{Context, Result, anyhow};
use jni::objects::{JByteArray, JClass, JObject, JString};
use jni::refs::Global;
use jni::signature::{RuntimeFieldSignature, RuntimeMethodSignature};
use jni::strings::JNIString;
use jni::{Env, JValue, JValueOwned, JavaVM, jni_sig, jni_str};
use prost::Message;

/// An argument of a callback.
pub enum Argument {
    /// The name of a class within `Protos`, and a message's bytes.
    Message(&'static str, Vec<u8>),
    /// A `List` of those.
    Messages(&'static str, Vec<Vec<u8>>),
    Bytes(Vec<u8>),
    Text(String),
    Int(i32),
}

impl Argument {
    pub fn message(class: &'static str, message: &impl Message) -> Self {
        Self::Message(class, message.encode_to_vec())
    }
}

/// The Java side of a driver: the scheduler or executor that hears its events.
pub struct Listener {
    vm: JavaVM,
    /// Kept from the garbage collector for as long as the driver runs.
    driver: Global<JObject<'static>>,
    listener: Global<JObject<'static>>,
    /// `Scheduler` or `Executor`.
    interface: &'static str,
}

impl Listener {
    pub fn of(env: &mut Env, driver: &JObject, interface: &'static str) -> Result<Self> {
        let class = format!("Lorg/apache/mesos/{interface};");
        let listener = field(env, driver, &interface.to_lowercase(), &class)?.l()?;
        let (driver, listener) = (env.new_global_ref(driver)?, env.new_global_ref(listener)?);
        Ok(Self { vm: env.get_java_vm()?, driver, listener, interface })
    }

    /// Calls a method of the interface. The thread is attached only meanwhile, so it never keeps the
    /// JVM from exiting.
    pub fn call(&self, method: &str, arguments: Vec<Argument>) -> Result<(), String> {
        let called = self.vm.attach_current_thread_for_scope(|env| {
            self.call_attached(env, method, arguments).map_err(|error| explain(env, error))
        });
        called.map_err(|error| format!("{}.{method} failed: {error:#}", self.interface))
    }

    fn call_attached(&self, env: &mut Env, method: &str, arguments: Vec<Argument>) -> Result<()> {
        let mut signature = format!("(Lorg/apache/mesos/{}Driver;", self.interface);
        let mut values = Vec::new();
        for argument in arguments {
            let (kind, value) = self.to_java(env, argument)?;
            signature += &kind;
            values.push(value);
        }
        let values = values.iter().map(JValueOwned::borrow);
        let values = Vec::from_iter([JValue::Object(&self.driver)].into_iter().chain(values));
        let signature = RuntimeMethodSignature::from_str(signature + ")V")?;
        env.call_method(
            &self.listener,
            JNIString::new(method),
            signature.method_signature(),
            &values,
        )?;
        Ok(())
    }

    /// With its type's signature.
    fn to_java<'a>(
        &self,
        env: &mut Env<'a>,
        argument: Argument,
    ) -> Result<(String, JValueOwned<'a>)> {
        let (kind, object): (_, JObject) = match argument {
            Argument::Int(number) => return Ok(("I".into(), JValueOwned::Int(number))),
            Argument::Bytes(bytes) => ("[B".into(), env.byte_array_from_slice(&bytes)?.into()),
            Argument::Text(text) => ("Ljava/lang/String;".into(), env.new_string(text)?.into()),
            Argument::Message(name, bytes) => {
                let class = protos_class(env, &self.driver, name)?;
                (protos_type(name), parse(env, &class, name, &bytes)?)
            }
            Argument::Messages(name, all) => {
                let class = protos_class(env, &self.driver, name)?;
                let list = env.new_object(jni_str!("java/util/ArrayList"), jni_sig!("()V"), &[])?;
                for bytes in all {
                    env.with_local_frame(4, |env| -> Result<()> {
                        let item = parse(env, &class, name, &bytes)?;
                        let add = jni_sig!("(Ljava/lang/Object;)Z");
                        Ok(env
                            .call_method(&list, jni_str!("add"), add, &[(&item).into()])
                            .map(drop)?)
                    })?;
                }
                ("Ljava/util/List;".into(), list)
            }
        };
        Ok((kind, JValueOwned::Object(object)))
    }
}

/// Prints and clears the exception that is pending, if one is, and gives it as the error.
pub fn explain(env: &mut Env, error: anyhow::Error) -> anyhow::Error {
    let Some(exception) = env.exception_occurred() else { return error };
    env.exception_describe();
    env.exception_clear();
    let text =
        env.call_method(&exception, jni_str!("toString"), jni_sig!("()Ljava/lang/String;"), &[]);
    let text = text.and_then(JValueOwned::l).map_err(Into::into).and_then(|it| string(env, &it));
    env.exception_clear();
    text.map_or(error, |text| anyhow!(text))
}

pub fn protos_type(name: &str) -> String {
    format!("Lorg/apache/mesos/Protos${name};")
}

/// Found by the loader of `driver`. A native thread would otherwise see only the class path.
pub fn protos_class<'a>(env: &mut Env<'a>, driver: &JObject, name: &str) -> Result<JClass<'a>> {
    let class = env.get_object_class(driver)?;
    let loader = env
        .call_method(
            &class,
            jni_str!("getClassLoader"),
            jni_sig!("()Ljava/lang/ClassLoader;"),
            &[],
        )?
        .l()?;
    let name = env.new_string(format!("org.apache.mesos.Protos${name}"))?;
    let found = env.call_static_method(
        jni_str!("java/lang/Class"),
        jni_str!("forName"),
        jni_sig!("(Ljava/lang/String;ZLjava/lang/ClassLoader;)Ljava/lang/Class;"),
        &[(&name).into(), true.into(), (&loader).into()],
    );
    Ok(env.cast_local::<JClass>(found?.l()?)?)
}

fn parse<'a>(env: &mut Env<'a>, class: &JClass, name: &str, bytes: &[u8]) -> Result<JObject<'a>> {
    let array = env.byte_array_from_slice(bytes)?;
    let signature = RuntimeMethodSignature::from_str(format!("([B){}", protos_type(name)))?;
    let arguments = [(&array).into()];
    Ok(env
        .call_static_method(class, jni_str!("parseFrom"), signature.method_signature(), &arguments)?
        .l()?)
}

pub fn field<'a>(
    env: &mut Env<'a>,
    object: &JObject,
    name: &str,
    kind: &str,
) -> Result<JValueOwned<'a>> {
    let kind = RuntimeFieldSignature::from_str(kind)?;
    Ok(env.get_field(object, JNIString::new(name), kind.field_signature())?)
}

pub fn bytes(env: &mut Env, array: &JObject) -> Result<Vec<u8>> {
    Ok(env.convert_byte_array(&*env.as_cast::<JByteArray>(array)?)?)
}

pub fn string(env: &mut Env, text: &JObject) -> Result<String> {
    Ok(env.as_cast::<JString>(text)?.try_to_string(env)?)
}

pub fn message<M: Message + Default>(env: &mut Env, message: &JObject) -> Result<M> {
    anyhow::ensure!(!message.is_null(), "it was given null for a message");
    let array = env.call_method(message, jni_str!("toByteArray"), jni_sig!("()[B"), &[])?.l()?;
    M::decode(&*bytes(env, &array)?).context("it was given a message that cannot be read")
}

/// Reads each item of a `Collection`.
pub fn each<T>(
    env: &mut Env,
    collection: &JObject,
    read: impl Fn(&mut Env, &JObject) -> Result<T>,
) -> Result<Vec<T>> {
    anyhow::ensure!(!collection.is_null(), "it was given null for a collection");
    let items = env
        .call_method(collection, jni_str!("iterator"), jni_sig!("()Ljava/util/Iterator;"), &[])?
        .l()?;
    let mut all = Vec::new();
    while env.call_method(&items, jni_str!("hasNext"), jni_sig!("()Z"), &[])?.z()? {
        all.push(env.with_local_frame(8, |env| {
            let item = env
                .call_method(&items, jni_str!("next"), jni_sig!("()Ljava/lang/Object;"), &[])?
                .l()?;
            read(env, &item)
        })?);
    }
    Ok(all)
}
