//! Reads a client's settings from a Redisson YAML file.

mod document;

use std::time::Duration;

use crate::builder::ClientBuilder;
use crate::error::{Error, Result};
use document::{Document, Setting};

const SINGLE: &str = "singleServerConfig";
const SENTINEL: &str = "sentinelServersConfig";
const CLUSTER: &str = "clusterServersConfig";
const MASTER_SLAVE: &str = "masterSlaveServersConfig";
const SECTIONS: [&str; 4] = [SINGLE, SENTINEL, CLUSTER, MASTER_SLAVE];

impl ClientBuilder {
    /// Takes addresses, credentials, timeouts, retries and pool sizes from the text of a Redisson
    /// YAML file. Needs the `redisson-yaml` feature.
    ///
    /// What the file leaves out keeps this crate's default. Settings that have no effect here are
    /// logged in a warning, and listed by [`ignored_settings`](Self::ignored_settings).
    ///
    /// ```
    /// # use lockstorm_locks::ClientBuilder;
    /// let builder = ClientBuilder::from_redisson_yaml(
    ///     "{singleServerConfig: {address: 'redis://cache:6379', timeout: 500}, threads: 16}",
    /// )?;
    /// assert_eq!(builder.ignored_settings(), ["threads"]);
    /// # Ok::<(), lockstorm_locks::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput), naming the line where there is one.
    pub fn from_redisson_yaml(text: &str) -> Result<Self> {
        let document = Document::parse(text)?;
        let present: Vec<&str> =
            SECTIONS.into_iter().filter(|name| document.has_section(name)).collect();
        let [section] = present[..] else {
            let choices = SECTIONS.join(", ");
            return Err(Error::invalid(format!(
                "a Redisson file needs, at its top level, exactly one of {choices}"
            )));
        };
        let mut file = File { document, section };
        let mut builder = file.servers()?;
        file.logins(&mut builder)?;
        file.timing(&mut builder)?;
        builder
            .settings
            .validate()
            .map_err(|error| error.context("in the Redisson file, where times are milliseconds"))?;
        builder.ignored_settings = file.document.into_unread();
        if !builder.ignored_settings.is_empty() {
            tracing::warn!(settings = ?builder.ignored_settings, "these Redisson settings have no effect here");
        }
        Ok(builder)
    }

    /// The settings of the Redisson file that have no effect here.
    #[must_use]
    pub fn ignored_settings(&self) -> &[String] {
        &self.ignored_settings
    }
}

struct File {
    document: Document,
    section: &'static str,
}

impl File {
    /// Redisson has moved some settings between the section and the top level, so both count.
    fn take(&mut self, name: &str) -> Result<Option<Setting>> {
        match self.document.take(&format!("{}.{name}", self.section))? {
            None => self.document.take(name),
            found => Ok(found),
        }
    }

    fn set<T>(
        &mut self,
        name: &str,
        target: &mut T,
        read: impl Fn(&Setting) -> Result<T>,
    ) -> Result<()> {
        if let Some(setting) = self.take(name)? {
            *target = read(&setting)?;
        }
        Ok(())
    }

    fn missing(&self, name: &str) -> Error {
        Error::invalid(format!("the Redisson file's {} needs {name}", self.section))
    }

    fn required(&mut self, name: &str) -> Result<String> {
        self.take(name)?.ok_or_else(|| self.missing(name))?.text()
    }

    fn addresses(&mut self, name: &str) -> Result<Vec<String>> {
        let listed = self.document.take_all(&format!("{}.{name}", self.section));
        if listed.is_empty() {
            Err(self.missing(name))
        } else {
            listed.iter().map(Setting::text).collect()
        }
    }

    fn servers(&mut self) -> Result<ClientBuilder> {
        let builder = match self.section {
            SENTINEL => ClientBuilder::sentinel(
                self.required("masterName")?,
                self.addresses("sentinelAddresses")?,
            ),
            CLUSTER => ClientBuilder::cluster(self.addresses("nodeAddresses")?),
            MASTER_SLAVE => ClientBuilder::server(self.required("masterAddress")?),
            _ => ClientBuilder::server(self.required("address")?),
        };
        if self.section == CLUSTER {
            let sharded =
                self.take("shardedSubscriptionMode")?.map_or(Ok(true), |mode| sharded(&mode))?;
            return Ok(builder.sharded_channels(sharded));
        }
        Ok(match self.take("database")? {
            Some(database) => builder.database(database.number()?),
            None => builder,
        })
    }

    fn logins(&mut self, builder: &mut ClientBuilder) -> Result<()> {
        let text = |setting: &Setting| Ok(Some(setting.text()?).filter(|text| !text.is_empty()));
        self.set("username", &mut builder.credentials.username, text)?;
        self.set("password", &mut builder.credentials.password, text)?;
        self.set("sentinelUsername", &mut builder.sentinel_credentials.username, text)?;
        self.set("sentinelPassword", &mut builder.sentinel_credentials.password, text)
    }

    fn timing(&mut self, builder: &mut ClientBuilder) -> Result<()> {
        let settings = &mut builder.settings;
        let millis = |setting: &Setting| setting.number().map(Duration::from_millis);
        self.set("lockWatchdogTimeout", &mut settings.lease, millis)?;
        self.set("lockWatchdogBatchSize", &mut settings.renewal_batch_size, Setting::number)?;
        self.set("fairLockWaitTimeout", &mut settings.waiter_timeout, millis)?;
        self.set("slavesSyncTimeout", &mut settings.replica_ack_timeout, millis)?;
        self.set("timeout", &mut settings.response_timeout, millis)?;
        self.set("connectTimeout", &mut settings.connect_timeout, millis)?;
        self.set("scanInterval", &mut settings.scan_interval, millis)?;
        self.set("retryAttempts", &mut settings.retry_attempts, Setting::number)?;
        let pool =
            if self.section == SINGLE { "connectionPoolSize" } else { "masterConnectionPoolSize" };
        self.set(pool, &mut settings.pool_size, Setting::number)?;

        let mut delays = (settings.first_retry_delay, settings.longest_retry_delay);
        self.set("retryInterval", &mut delays, |setting| {
            millis(setting).map(|delay| (delay, delay))
        })?;
        if let Some(class) =
            self.take("retryDelay")?.filter(|class| !class.text().is_ok_and(|text| text.is_empty()))
        {
            return Err(
                class.needs("baseDelay and maxDelay; for a plain number, use retryInterval")
            );
        }
        self.set("retryDelay.delay", &mut delays, |setting| {
            iso_duration(setting).map(|delay| (delay, delay))
        })?;
        self.set("retryDelay.baseDelay", &mut delays.0, iso_duration)?;
        self.set("retryDelay.minDelay", &mut delays.0, iso_duration)?;
        self.set("retryDelay.maxDelay", &mut delays.1, iso_duration)?;
        (settings.first_retry_delay, settings.longest_retry_delay) = delays;
        Ok(())
    }
}

fn sharded(mode: &Setting) -> Result<bool> {
    match mode.text()?.to_ascii_uppercase().as_str() {
        "AUTO" | "ON" => Ok(true),
        "OFF" => Ok(false),
        _ => Err(mode.needs("AUTO, ON or OFF")),
    }
}

/// Parses a `Duration` as Java writes it, such as `PT0.1S` or `PT1M30S`.
fn iso_duration(setting: &Setting) -> Result<Duration> {
    let text = setting.text()?.to_ascii_uppercase();
    let seconds = text.strip_prefix("PT").filter(|rest| !rest.is_empty()).and_then(|mut rest| {
        let mut seconds = 0.0;
        for (unit, scale) in [('H', 3600.0), ('M', 60.0), ('S', 1.0)] {
            if let Some((number, after)) = rest.split_once(unit) {
                seconds += number.parse::<f64>().ok()? * scale;
                rest = after;
            }
        }
        rest.is_empty().then_some(seconds)
    });
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or_else(|| setting.needs("a duration such as PT1.5S"))
}

#[cfg(test)]
mod tests;
