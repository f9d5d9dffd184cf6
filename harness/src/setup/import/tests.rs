use std::io::Write;

use tempfile::NamedTempFile;

use super::*;

fn file(text: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(text.as_ref()).unwrap();
    file
}

fn server(text: impl AsRef<[u8]>) -> Result<Imported, String> {
    redis_conf(file(text).path()).map_err(|error| format!("{error:#}"))
}

fn sentinel(text: &str, master: Option<&str>) -> Result<Imported, String> {
    sentinel_conf(file(text).path(), master).map_err(|error| format!("{error:#}"))
}

#[test]
fn every_way_to_write_a_file_gives_the_same_settings() {
    let clean = "bind 10.0.0.5\nappendonly yes\nmaxmemory 1073741824\nsave 900 1 60 5\nmin-replicas-to-write 1\n";
    let expected = server(clean).unwrap();
    assert_eq!(
        ["appendonly", "maxmemory", "save", "min-replicas-to-write", "appendfsync"]
            .map(|name| expected.applied[name].as_str()),
        ["yes", "1073741824", "900 1 60 5", "1", "everysec"]
    );
    let typed = "\u{feff}# it's ours\n\n  BIND\t10.0.0.5\nappendonly no\nAppendOnly \"YES\" \nmaxmemory '1GB'\n\
                 save 1 1\nsave \"\"\nsave 900 1\nsave \"60 5\"\nmin-slaves-to-write\t\t1";
    let latin = [b"# caf\xe9\n", clean.as_bytes()].concat();
    for text in
        [typed.into(), typed.replace('\n', "\r\n").into(), typed.replace('\n', "\r").into(), latin]
    {
        let found = server(Vec::<u8>::clone(&text)).unwrap();
        assert_eq!((&found.applied, &found.ignored), (&expected.applied, &expected.ignored));
    }
    assert_eq!(expected.ignored, ["bind"]);
}

#[test]
fn units_are_those_of_redis() {
    for (text, bytes) in [("1k", "1000"), ("1kb", "1024"), ("2M", "2000000"), ("1g", "1000000000")]
    {
        assert_eq!(server(format!("maxmemory {text}")).unwrap().applied["maxmemory"], bytes);
    }
}

#[test]
fn nothing_of_a_secret_is_kept_or_quoted() {
    let text = "requirepass \"hunter2 \\\" x\"\nuser app on >hunter2 ~*\nmasterauth 'hunter2\\'s'\n\
                loadmodule /hunter2.so\ninclude /hunter2.conf\nreplicaof hunter2 6379\ntls-key-file-pass #hunter2\\";
    let imported = server(text).unwrap();
    assert_eq!(imported.ignored.len(), 7);
    assert_eq!(server("user app on\n  hunter2 ~*").unwrap().ignored, ["line 2", "user"]);
    assert!(!format!("{imported:?} {:?}", remarks(&imported)).contains("hunter2"));
    assert!(remarks(&imported)[2].contains("were not read"));
    for text in ["requirepass \"hunter2", "hunter2", "hunter2! x", "appendonly hunter2"] {
        let error = server(text).unwrap_err();
        assert!(error.contains("line 1") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn what_redis_would_refuse_is_refused_with_its_line() {
    for (text, cause) in [
        ("port 1\nmaxmemory 1.5gb", "line 2: maxmemory takes a whole number of bytes"),
        ("maxmemory 99999999999999gb", "maxmemory takes"),
        ("maxmemory 1gb # big", "no comment after a value"),
        ("appendonly \"yes\\nloadmodule x\"", "one of yes, no"),
        ("save 900", "pairs of seconds"),
        ("cluster-node-timeout 15s", "a whole number from 100"),
        ("maxmemory=1gb", "is not a setting and its value"),
        ("appendonly: yes", "setting's name"),
        ("sentinel monitor m h 1 2", "--sentinel-conf"),
        ("# only this", "no setting"),
        ("p\0o\0r\0t\0", "not UTF-8"),
    ] {
        let error = server(text).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_sentinels_file_gives_one_primarys_settings() {
    let one = "port 26379\nSENTINEL Monitor \"pay\" 10.0.0.1 6379 3\nsentinel auth-pass pay hunter2\n\
               sentinel down-after-milliseconds pay 5000\n";
    let imported = sentinel(one, None).unwrap();
    assert_eq!(
        ["quorum", "down-after-milliseconds", "failover-timeout"].map(|it| &imported.applied[it]),
        ["3", "5000", "180000"]
    );
    assert_eq!(imported.ignored, ["port", "sentinel auth-pass"]);

    let two = format!("{one}sentinel monitor cache 10.0.0.2 6379 2");
    assert_eq!(sentinel(&two, Some("pay")).unwrap().applied, imported.applied);
    for (text, master, cause) in [
        (two.as_str(), None, "choose with --sentinel-master"),
        (&two, Some("stock"), "choose from \"cache\", \"pay\""),
        ("port 6379", None, "--redis-conf"),
        ("", None, "no `sentinel monitor` line"),
        ("sentinel monitor m h 1 4", None, "a run has 3 Sentinels"),
        ("sentinel monitor m h", None, "NAME HOST PORT QUORUM"),
        ("sentinel failover-timeout", None, "NAME VALUE"),
        ("sentinel monitor m h 1 2\nsentinel failover-timeout M 900", None, "settings for \"M\""),
    ] {
        let error = sentinel(text, master).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
