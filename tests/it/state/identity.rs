//! Two states never pass for one, and a restore does not cross them.

use super::{id, on_http};
use crate::support::backends::{self, Http, declare};
use crate::support::parts::TF_1_15;
use crate::support::project::{APPLY, nulls};
use crate::support::{Run, Sandbox};

/// Points the project at the state that the server keeps for this query and these settings.
fn switch(sandbox: &Sandbox, http: &Http, query: &str, settings: &str) {
    declare(sandbox, "http", &format!("address = \"{}/state?{query}\"\n{settings}", http.server.url()));
    sandbox.bare("init -reconfigure").run().ok();
}

#[test]
fn a_query_or_a_user_name_tells_http_states_apart() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    for (query, user) in [("state_key=dev", "a"), ("state_key=prod", "a"), ("state_key=prod", "b")] {
        switch(&sandbox, &http, query, &format!("username = \"{user}\"\npassword = \"x\""));
        sandbox.tfshim("backup restore latest --yes").run().exits(1).says("has no latest snapshot");
        sandbox.apply(&nulls(&["a"]));
    }
}

#[test]
fn an_aws_profile_s_endpoint_tells_s3_states_apart() {
    let mut sandbox = Sandbox::with_providers(TF_1_15);
    let mut profiles = String::new();
    let _servers = ["dev", "prod"].map(|name| {
        let server = backends::s3(&sandbox, "");
        let block = sandbox.read("backend.tf");
        let endpoint = block.split('"').find(|text| text.starts_with("http://")).unwrap();
        profiles += &format!("[profile {name}]\nendpoint_url = {endpoint}\n");
        server
    });
    sandbox.write("../home/.aws/config", profiles);
    sandbox.write("backend.tf", sandbox.read("backend.tf").replace("endpoints", "#"));
    sandbox.set("AWS_PROFILE", "dev");
    sandbox.write("main.tf", nulls(&["dev"]));
    sandbox.bare("init").run().ok();
    sandbox.tf(APPLY).run().ok();
    let dev = sandbox.snapshots().remove(0);

    sandbox.set("AWS_PROFILE", "prod");
    sandbox.tfshim("backup restore latest --yes").run().exits(1).says("has no latest snapshot");
    sandbox.tfshim(&format!("backup restore {} --yes", id(&dev))).run().exits(1).says("add --force");
    sandbox.bare("state pull").run().ok().never("null_resource");
}

/// The server chooses the state by a token, which is no part of the address.
#[test]
fn states_that_share_an_address_are_still_not_crossed() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    let change_tenant = |token: &str, state: Vec<u8>| {
        let left = std::mem::replace(&mut http.held().state, state);
        switch(&sandbox, &http, &format!("token={token}"), "");
        left
    };
    change_tenant("dev", Vec::new());
    sandbox.apply(&nulls(&["dev_1"]));
    sandbox.apply(&nulls(&["dev_1", "dev_2"]));

    let dev = change_tenant("prod", Vec::new());
    for alias in ["latest", "previous"] {
        sandbox.tfshim(&format!("backup restore {alias} --yes")).run().exits(1).says("add --force");
    }
    assert_eq!(http.state(), "");
    sandbox.apply(&nulls(&["prod_1"]));
    sandbox.apply(&nulls(&["prod_1", "prod_2"]));
    sandbox.write("main.tf", crate::support::project::SLOW);
    sandbox.crash(APPLY);

    change_tenant("dev", dev);
    sandbox.tfshim("backup show latest").run().ok().prints("dev_2").says("another lineage");
    sandbox.tfshim("backup show previous").run().ok().prints("dev_1").never("dev_2");
    sandbox.tf("plan").run().ok().never("did not finish");

    // The same settings as before show that the state that is gone was this one.
    http.held().state.clear();
    sandbox.tfshim("backup restore latest --yes").run().ok();
    assert_eq!(sandbox.addresses(), ["null_resource.dev_1", "null_resource.dev_2"]);
}

#[test]
fn where_latest_is_an_empty_state_in_place_of_a_lost_one_the_lost_one_is_named() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    sandbox.apply(&nulls(&["a"]));
    let full = sandbox.snapshots().remove(0);
    http.held().state.clear();
    sandbox.apply("output \"o\" { value = 1 }");
    sandbox.tfshim("backup show latest").run().ok().says("holds no resources").says(id(&full));
}

#[test]
fn a_state_of_data_sources_alone_can_be_restored_over() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    sandbox.apply(&nulls(&["a"]));
    let old = sandbox.snapshots().remove(0);
    http.held().state.clear();
    sandbox.apply("data \"null_data_source\" \"only\" {}");
    sandbox.tfshim(&format!("backup restore {} --yes", id(&old))).run().ok();
    assert_eq!(sandbox.addresses(), ["null_resource.a"]);
}

#[cfg(target_os = "linux")]
#[test]
fn kubernetes_clusters_are_told_apart_and_a_read_creates_no_secret() {
    use crate::support::parts::{TF_1_5, TOFU};

    let mut sandbox = Sandbox::with_providers(TF_1_15);
    let clusters = backends::Kubernetes::start(&sandbox, &["dev", "prod"]);
    sandbox.write("main.tf", nulls(&["dev"]));
    sandbox.bare("init").run().ok();
    sandbox.tf(APPLY).run().ok().never("no backup");
    let dev = sandbox.snapshots().remove(0);

    clusters.use_context(&sandbox, "prod");
    sandbox.tfshim("backup restore latest --yes").run().exits(1).says("has no latest snapshot");
    sandbox.tfshim(&format!("backup restore {} --yes", id(&dev))).run().exits(1).says("add --force");
    assert!(!clusters.has_state(&sandbox, "prod"));

    clusters.use_context(&sandbox, "dev");
    // The first finds its secret by labels, the others by name.
    for real in [TF_1_15, TF_1_5, TOFU] {
        sandbox.use_real(real);
        sandbox.bash("rm -r .terraform .terraform.lock.hcl").run().ok();
        clusters.delete_states(&sandbox, "dev");
        sandbox.bare("init").run().ok();
        sandbox.apply(&nulls(&["a"])).never("no backup");
        clusters.delete_states(&sandbox, "dev");
        sandbox.tfshim("backup diff latest").run().ok().prints("- null_resource.a");
        sandbox.tfshim("backup create").run().exits(1).says("does not exist yet");
        sandbox.tfshim("lock status").run().ok();
        assert!(!clusters.has_state(&sandbox, "dev"), "{real:?}");
        sandbox.tfshim("backup restore latest --yes").run().ok();
        assert_eq!(sandbox.addresses(), ["null_resource.a"]);
    }
}
