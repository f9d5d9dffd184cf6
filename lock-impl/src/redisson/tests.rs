use std::time::Duration;

use crate::{ClientBuilder, ErrorKind};

const SENTINEL_FILE: &str = r#"---
# Shared with the Java services.
sentinelServersConfig:
  masterName: "main"
  sentinelAddresses:
  - "redis://10.0.0.1:26379"
  - redis://10.0.0.2:26379
  password: 007
  username: null
  sentinelPassword: ${LOCKSTORM_NEVER_SET:-s3}${LOCKSTORM_NEVER_SET:-cret}
  timeout: &patience 2500
  connectTimeout: *patience
  retryAttempts: 3
  retryDelay: !<org.redisson.config.EqualJitterDelay> {baseDelay: PT0.5S, maxDelay: PT1M30S}
  masterConnectionPoolSize: 64
  readMode: SLAVE
  loadBalancer: !<org.redisson.connection.balancer.RoundRobinLoadBalancer> {}
lockWatchdogTimeout: 10000
fairLockWaitTimeout: 4000
nameMapper: !<com.example.Prefixer> {}
"#;

fn read(text: &str) -> ClientBuilder {
    ClientBuilder::from_redisson_yaml(text).unwrap()
}

#[test]
fn settings_are_taken_and_the_rest_are_listed() {
    let builder = read(SENTINEL_FILE);
    let settings = &builder.settings;
    let times = [
        settings.response_timeout,
        settings.connect_timeout,
        settings.first_retry_delay,
        settings.longest_retry_delay,
        settings.lease,
        settings.waiter_timeout,
    ];
    assert_eq!(times.map(|time| time.as_millis()), [2500, 2500, 500, 90_000, 10_000, 4000]);
    assert_eq!((settings.retry_attempts, settings.pool_size), (3, 64));
    assert_eq!(
        (builder.credentials.username.as_deref(), builder.credentials.password.as_deref()),
        (None, Some("007"))
    );
    assert_eq!(builder.sentinel_credentials.password.as_deref(), Some("s3cret"));
    let ignored =
        ["sentinelServersConfig.readMode", "sentinelServersConfig.loadBalancer", "nameMapper"];
    assert_eq!(builder.ignored_settings(), ignored);
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    let variants = [
        SENTINEL_FILE.replace('\n', "\r\n"),
        SENTINEL_FILE.replace('\n', "  \n\n"),
        format!("\u{feff}{SENTINEL_FILE}---\n"),
        SENTINEL_FILE.replace("lockWatchdogTimeout: 10000", "LockWatchDogTimeout: '10_000'"),
    ];
    for text in variants {
        assert_eq!(format!("{:?}", read(&text)), format!("{:?}", read(SENTINEL_FILE)));
    }
}

#[test]
fn old_keys_json_and_the_other_modes_are_read() {
    let old =
        read(r#"{"singleServerConfig": {"address": "redis://h", "retryInterval": 1500}}"#).settings;
    assert_eq!([old.first_retry_delay, old.longest_retry_delay], [Duration::from_millis(1500); 2]);
    let cluster = |mode| {
        read(&format!(
            "clusterServersConfig: {{nodeAddresses: ['redis://h'], shardedSubscriptionMode: {mode}}}"
        ))
    };
    assert_eq!(["auto", "OFF"].map(|mode| cluster(mode).settings.sharded_channels), [true, false]);
    let top = read("password: p\nmasterSlaveServersConfig: {masterAddress: 'redis://h'}");
    assert_eq!(top.credentials.password.as_deref(), Some("p"));
}

#[test]
fn a_bad_file_names_the_cause_and_no_secret() {
    let single = |rest: &str| {
        format!("singleServerConfig:\n  address: redis://h\n  password: hunter2\n  {rest}")
    };
    let cases = [
        (String::new(), "exactly one of singleServerConfig"),
        ("replicatedServersConfig: {nodeAddresses: [a]}".to_owned(), "exactly one of"),
        (single("\nclusterServersConfig: {nodeAddresses: [a]}"), "exactly one of"),
        ("singleServerConfig: {timeout: 1}".to_owned(), "needs address"),
        (
            single("timeout: 3s"),
            "line 4 of the Redisson file: singleServerConfig.timeout needs a whole number",
        ),
        (single("timeout: [1]"), "needs one value"),
        (
            single("password: hunter2"),
            "line 4 of the Redisson file: singleServerConfig.password needs one value",
        ),
        (single("username: ${LOCKSTORM_NEVER_SET}"), "LOCKSTORM_NEVER_SET, which is not set"),
        (single("retryDelay: {baseDelay: 1s}"), "such as PT1.5S"),
        (single("retryDelay: 100"), "use retryInterval"),
        (single("\nlockWatchdogTimeout: 30"), "milliseconds: the lease is 30ms"),
        (single("timeout: 'open"), "line 4"),
        (single("a: &a [1]\n  b: *a"), "an alias must name a single value"),
        (single("\n---\nthreads: 1"), "one YAML document"),
        (single(&format!("a: {}{}", "[".repeat(99), "]".repeat(99))), "16 levels"),
        (single(&"#".repeat(300_000)), "256 KiB"),
    ];
    for (text, cause) in cases {
        let error = ClientBuilder::from_redisson_yaml(&text).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(
            error.to_string().contains(cause) && !error.to_string().contains("hunter2"),
            "{cause}: {error}"
        );
    }
}
