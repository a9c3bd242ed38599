use std::marker::PhantomData;

use prost::Message;

/// A message kept as its bytes, which for a task or a status is a fraction of its struct.
#[derive(Clone, Debug)]
pub(crate) struct Packed<M>(Box<[u8]>, PhantomData<M>);

impl<M: Message + Default> Packed<M> {
    pub fn new(message: &M) -> Self {
        Self(message.encode_to_vec().into(), PhantomData)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn unpack(&self) -> M {
        M::decode(&*self.0).unwrap_or_default()
    }
}
