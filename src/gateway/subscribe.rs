//! Subscribing.

use std::sync::Arc;

use super::Gateway;
use crate::{
    outbox::{Frame, Outbox},
    problem::Problem,
    target::Target,
};

impl Gateway {
    pub fn subscribe(
        &self,
        target: &Target,
        outbox: &Arc<Outbox>,
        greeting: Frame,
    ) -> Result<(), Problem> {
        self.broker.join(target, outbox, greeting)
    }

    pub fn unsubscribe(&self, target: &Target, outbox: &Outbox) {
        self.broker.leave(target, outbox.id());
    }
}
