use super::*;

#[test]
fn an_option_is_a_secret_by_its_name() {
    let names = "password PASS redis_passwd requirepass masterauth auth authToken api-key apikey key \
                 client.secret AWS_SECRET_ACCESS_KEY pwd password2 credentials";
    for name in names.split_whitespace() {
        assert_eq!(redact_option(name, "hunter2 x"), REDACTED, "{name}");
    }
    for name in ["version", "key_prefix", "keys", "author", "passive", "token_ttl", "valkey_port"] {
        assert_eq!(redact_option(name, "7"), "7", "{name}");
    }
    assert_eq!(redact_option("tokens", "true"), "true");
}

#[test]
fn only_the_secret_is_cut_out_of_a_command_or_a_value() {
    for (text, secret) in [
        ("d --password # -v", "hunter2"),
        ("d --password # -v", "'hunter2 x'"),
        ("d --password # -v", r"hunter2\ x"),
        ("d --api-key=# -v", "hunter2,é;&"),
        ("d '--password=#' -v", "hunter2 x"),
        ("d '--password' # -v", "hunter2"),
        ("java -Dredis.password=# D", "hunter2"),
        ("env REDIS_TOKEN=# d", "\"hunter2 x\""),
        ("sh -c 'PASSWORD=# exec d && e'", "hunter2"),
        ("sh -c 'd --auth #'", "\"hunter2 x\""),
        ("sh -c \"d --auth # -v\"", "\\\"hunter2 x\\\""),
        ("d --url redis://#@host:1/0", "app:hunter2"),
        ("redis://#@a:1,redis://b:2", ":hun/ter@2"),
        ("https://#@host/x", "hunter2"),
        ("redis://host?db=1&password=#&x=y", "hunter2"),
        ("host:1,password=#", "hunter2"),
        (r#"d '{"password": #, "db": 1}'"#, "\"hunter2, x\""),
    ] {
        let shown = text.replace('#', REDACTED);
        assert_eq!(redact(&text.replace('#', secret)), shown);
        assert_eq!(redact(&shown), shown);
    }
    for text in [
        "python3 token_lock.py key --key-prefix a --no-auth --fast",
        "npx https://host/lock@1.2 redis://host:1",
        "sh -c 'd --password \"$PASSWORD\"'",
    ] {
        assert_eq!(redact(text), text);
    }
}

#[test]
fn a_secret_is_hidden_however_a_driver_spells_or_splits_it() {
    redact_option("password", "zq\"é1");
    redact("redis://app:zq%40two@host");
    assert_eq!(hide(r#"zq"é1 zq\"é1 zq\"\u00e91 zq@two"#), [REDACTED; 4].join(" "));
    assert_eq!(hide_in_stream(b"as zq@t", false), (b"as ".to_vec(), 3));
    assert_eq!(hide_in_stream(b"as zq@t", true), (b"as zq@t".to_vec(), 7));
}
