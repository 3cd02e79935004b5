//! The ways in which an app says where its Redis is.

use stdq::Request;

use super::*;
use crate::support::free_port;

/// Runs one job with these options for Sidekiq's Redis. `unused` is where the environment points.
fn run_with(redis: &Redis, options: &str) -> Finished {
    let unused = Redis::start();
    let app = format!("server {{ |config| config.redis = {{{options}}} }}");
    set_up(&unused, &app, "");
    redis.client().push(Request::new("Note", ())).unwrap();
    Finished::run(&mut for_app(&unused, "work", &["--until-empty"]))
}

#[test]
fn ssl_params_beside_a_url_without_tls_are_ignored_as_the_gems_do() {
    let redis = Redis::start_on_tcp(&[]);
    let options = format!("url: {:?}, ssl_params: {{verify_mode: 0}}", redis.url());
    run_with(&redis, &options).success();
    assert_eq!(redis.items("events").len(), 1);
}

#[test]
fn a_setting_that_the_worker_cannot_follow_is_named() {
    let redis = Redis::start_on_tcp(&[]);
    let options = format!(
        "url: 'rediss://127.0.0.1:{}', ssl_params: {{ciphers: 'HIGH'}}",
        redis.port
    );
    assert!(
        run_with(&redis, &options)
            .complaint(2)
            .contains("ssl_params[:ciphers]")
    );
}

#[test]
fn sentinels_with_a_password_come_from_the_app_or_from_a_url() {
    let redis = Redis::start_on_tcp(&[]);
    let port = free_port();
    let config = format!(
        "bind 127.0.0.1\nport {port}\nrequirepass s@cret\nsentinel monitor shop 127.0.0.1 {} 1\n",
        redis.port
    );
    let config = redis.folder.write("sentinel.conf", config);
    let sentinel = Program::start(&mut beside(&redis, "redis-sentinel".as_ref(), &[&config]));
    sentinel.out.await_text("+monitor", 1);

    // By the time that the app has loaded, its connection has found the primary.
    let sentinels = format!("[{{host: '127.0.0.1', port: {port}, password: 's@cret'}}]");
    let options = format!("url: 'redis://shop', sentinels: {sentinels}}}; note 'loaded'; {{");
    run_with(&redis, &options).success();
    assert_eq!(redis.items("events").len(), 2);

    set_up(&redis, "", "Note.perform_async");
    let url = format!("redis+sentinel://127.0.0.1:{port}/shop?sentinel_password=s%40cret");
    drain(&redis, &["--redis", &url]);
    assert_eq!(redis.items("events").len(), 3);
}

#[test]
#[ignore = "needs Sidekiq 7.0 or later"]
fn since_7_0_a_new_connection_gets_the_password_that_a_proc_gives_now() {
    let redis = Redis::start();
    let set_password = |password: &str| {
        let word = format!(">{password}");
        redis.call(&[
            "ACL",
            "SETUSER",
            "app",
            "on",
            "resetpass",
            &word,
            "~*",
            "&*",
            "+@all",
        ]);
        redis.folder.write("password", password);
        redis.call(&["CLIENT", "KILL", "USER", "app"]);
        redis.client().push(Request::new("Note", ())).unwrap();
    };
    let app =
        "server { |it| it.redis = {username: 'app', password: ->(_) { File.read('password') }} }";
    set_up(&redis, app, "");
    set_password("first");
    let worker = start(&redis, &[]);
    await_events(&redis, 1);
    set_password("second");
    await_events(&redis, 2);
    stop(worker);
}

#[test]
#[cfg(feature = "openssl")]
fn tls_takes_openssl_s_objects_and_a_ca_file_that_is_not_checked() {
    let folder = crate::support::Folder::new();
    let words = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=own \
        -addext subjectAltName=IP:127.0.0.1 -out crt -keyout key";
    let mut openssl = Command::new("openssl");
    Finished::run(openssl.args(words.split(' ')).current_dir(folder.path())).success();
    let [crt, key] = ["crt", "key"].map(|name| folder.file(name));
    let port = free_port();
    let files = format!(
        "--tls-port {port} --tls-cert-file {crt} --tls-key-file {key} --tls-ca-cert-file {crt}"
    );
    let redis = Redis::start_with(&Vec::from_iter(files.split(' ')));
    let own = format!(
        "ca_file: {crt:?}, cert: OpenSSL::X509::Certificate.new(File.read({crt:?})), key: OpenSSL::PKey.read(File.read({key:?}))"
    );
    let usual = ", min_version: :TLS1, max_version: OpenSSL::SSL::TLS1_3_VERSION, timeout: 5";
    for more in [usual, ", verify_mode: OpenSSL::SSL::VERIFY_NONE"] {
        let url = format!("(require 'openssl'; 'rediss://127.0.0.1:{port}')");
        run_with(&redis, &format!("url: {url}, ssl_params: {{{own}{more}}}")).success();
    }
    assert_eq!(redis.items("events").len(), 2);
}
