//! `latest:REGEX` beside the real grep, which is what tfenv gives it to.

use proptest::prelude::*;
use tfshim::terraform::Version;
use tfshim::version::Spec;

use super::*;
use crate::support::seeded;

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, ..seeded() })]

    #[test]
    #[cfg_attr(not(target_os = "linux"), ignore = "needs GNU grep")]
    fn patterns_match_what_grep_matches(
        pattern in r"\^?(([0-2.+?(){]|\\\.|rc|\[0-2\]|\[\^1\.\]|\[\[:digit:\]\]|\\\(1\\\|2\.\\\))(\*|\\\+|\\\?|\\\{1,2\\\})?){0,4}\$?",
    ) {
        let versions = ["0.1.2", "1.1.0", "1.10.2", "1.2.0-rc1", "2.0.0", "0.12.21", "1.0.11"];
        let sandbox = Sandbox::empty();
        let file = sandbox.write("versions", versions.join("\n"));
        let expected = sandbox.command("grep").args(["-e", &pattern]).arg(file).run().stdout;
        let Some(Spec::Matching(ours)) = Spec::parse(&format!("latest:{pattern}")) else { panic!("{pattern} is refused") };
        let matched = versions.into_iter().filter(|version| ours.matches(&Version::parse(version).unwrap()));
        prop_assert_eq!(matched.collect::<Vec<_>>(), expected.lines().collect::<Vec<_>>());
    }
}
