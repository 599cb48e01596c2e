//! What a list of commits did to the blocks, attributes and `for_each` keys that a plan is about.

use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use crate::guard::review::levels::Level;

/// For `git log --patch`. No line of a patch starts with that byte.
pub const FORMAT: &str = "--format=%x01%H %ct %S";

/// Something in the configuration that a commit can add or remove.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Mark {
    /// The first line of a block, as `t.n` or `module.m`.
    Block(String),
    /// A line that sets an attribute in a block.
    Attribute(String, String),
    /// A word or a string, which may be a `for_each` key.
    Word(String),
}

/// Only these are looked for.
#[derive(Debug, Default)]
pub struct Wanted<'a> {
    pub blocks: HashSet<&'a str>,
    pub words: HashSet<String>,
}

impl<'a> Wanted<'a> {
    /// Whatever can tell of one level of a lost address.
    pub fn add(&mut self, level: &Level<'a>) {
        self.blocks.insert(level.block);
        let keys = level.word().into_iter().flat_map(|key| parts(key).chain([key])).map(str::to_owned);
        self.words.extend(keys.chain(count_with(level)));
    }
}

/// The pieces that a template such as `"prod-${name}"` may have put a key together from.
pub fn parts(key: &str) -> impl Iterator<Item = &str> {
    key.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty())
}

/// The `count` that would make this the last instance.
pub fn count_with(level: &Level) -> Option<String> {
    Some(level.index()?.checked_add(1)?.to_string())
}

/// The directories whose files can bear on the project, relative to the top of the checkout.
#[derive(Debug, Default)]
pub struct Scope {
    /// With all that is below it.
    pub project: PathBuf,
    /// Those of its modules and variable files.
    pub others: HashSet<PathBuf>,
}

impl Scope {
    fn contains(&self, dir: &Path) -> bool {
        dir.starts_with(&self.project) || self.others.contains(dir)
    }
}

#[derive(Debug, Default)]
pub struct Log {
    pub commits: Vec<Logged>,
    /// The blocks of a file go with a link to it, and no patch shows them.
    pub deletes_a_link: bool,
    touches: HashMap<Mark, Vec<Touch>>,
}

#[derive(Debug, Default)]
pub struct Logged {
    pub id: String,
    pub time: Timestamp,
    /// The reference through which git reached it.
    pub source: String,
    /// It changes a file in the scope.
    pub is_in_scope: bool,
    /// It takes a line out of such a file, or changes one.
    pub removes_a_line: bool,
}

/// One commit's lines with one mark, in one directory.
#[derive(Debug)]
struct Touch {
    commit: usize,
    dir: PathBuf,
    /// How many more it added than it removed.
    balance: i64,
}

impl Log {
    /// From `git log --patch --unified=0 --no-prefix`, in `FORMAT`.
    pub fn parse(text: &str, wanted: &Wanted, scope: &Scope) -> Self {
        let mut log = Self::default();
        let (mut file, mut is_in_scope, mut is_in_hunk) = (Path::new(""), false, false);
        let mut block = None;
        for line in text.lines() {
            if let Some(heading) = line.strip_prefix('\x01') {
                let mut words = heading.split(' ');
                let id = words.next().unwrap_or_default().to_owned();
                let time = words.next().and_then(|seconds| Timestamp::from_second(seconds.parse().ok()?).ok());
                let source = words.next().unwrap_or_default().to_owned();
                log.commits.push(Logged { id, time: time.unwrap_or_default(), source, ..Logged::default() });
            } else if line.starts_with("diff ") {
                is_in_hunk = false;
            } else if let Some(hunk) = line.strip_prefix("@@ ") {
                // Git ends this line with the last line above the hunk that is not indented.
                (is_in_hunk, block) = (true, hunk.split_once("@@ ").and_then(|(_, above)| block_of(above)));
            } else if !is_in_hunk {
                log.deletes_a_link |= line == "deleted file mode 120000";
                let path = line.strip_prefix("--- ").or(line.strip_prefix("+++ ")).filter(|path| *path != "/dev/null");
                if let Some(path) = path {
                    file = Path::new(path.trim_end_matches('\t'));
                    is_in_scope = scope.contains(dir_of(file));
                }
            } else if let Some((sign @ ("+" | "-"), content)) = line.split_at_checked(1) {
                let Some(commit) = log.commits.last_mut() else { continue };
                commit.is_in_scope |= is_in_scope;
                commit.removes_a_line |= is_in_scope && sign == "-";
                let header = block_of(content);
                let marks = marks(content, header.as_deref(), block.as_deref(), is_in_scope, wanted);
                marks.into_iter().for_each(|mark| log.add(mark, dir_of(file), if sign == "+" { 1 } else { -1 }));
                block = header.or(block);
            }
        }
        log
    }

    fn add(&mut self, mark: Mark, dir: &Path, count: i64) {
        let commit = self.commits.len() - 1;
        let touches = self.touches.entry(mark).or_default();
        // A block that moves to another file of its module is neither added nor removed.
        match touches.iter_mut().rev().take_while(|touch| touch.commit == commit).find(|touch| touch.dir == dir) {
            Some(touch) => touch.balance += count,
            None => touches.push(Touch { commit, dir: dir.to_owned(), balance: count }),
        }
    }

    /// Whether some directory has had the mark, and has it no longer.
    pub fn was_dropped_anywhere(&self, mark: &Mark) -> bool {
        let mut balances: HashMap<&Path, i64> = HashMap::default();
        for touch in self.touches.get(mark).into_iter().flatten() {
            *balances.entry(&touch.dir).or_default() += touch.balance;
        }
        balances.values().any(|balance| *balance <= 0)
    }

    /// Each commit with such a line in `dir`, or else anywhere, and how many more of them it added than it removed.
    pub fn touching(&self, mark: &Mark, dir: Option<&Path>) -> Vec<(&Logged, i64)> {
        let touches = self.touches.get(mark).into_iter().flatten().filter(|it| dir.is_none_or(|dir| dir == it.dir));
        touches.map(|touch| (&self.commits[touch.commit], touch.balance)).collect()
    }
}

/// `header` is the block that this very line starts, and `block` the one that it lies in.
fn marks(line: &str, header: Option<&str>, block: Option<&str>, is_in_scope: bool, wanted: &Wanted) -> Vec<Mark> {
    if is_comment(line) {
        return Vec::new();
    }
    let mut marks = Vec::new();
    if let Some(header) = header {
        marks.extend(wanted.blocks.contains(header).then(|| Mark::Block(header.to_owned())));
    } else if let Some(block) = block.filter(|block| wanted.blocks.contains(block))
        && let Some((name, _)) = line.split_once('=')
    {
        marks.push(Mark::Attribute(block.to_owned(), name.trim().to_owned()));
    }
    if is_in_scope && header.is_none() && !wanted.words.is_empty() {
        for (position, piece) in line.split('"').enumerate() {
            let is_quoted = position % 2 == 1;
            let words = piece.split(|c: char| !is_quoted && !c.is_alphanumeric() && !"_-.".contains(c));
            marks.extend(words.filter(|word| wanted.words.contains(*word)).map(|word| Mark::Word(word.to_owned())));
        }
    }
    marks
}

fn is_comment(line: &str) -> bool {
    ["#", "//"].iter().any(|start| line.trim_start().starts_with(start))
}

/// The block that this line starts, as an address has it.
pub fn block_of(line: &str) -> Option<String> {
    let line = line.trim_start();
    if !line.starts_with("resource") && !line.starts_with("module") {
        return None;
    }
    let heading = line.split('{').next().filter(|heading| !heading.contains('='))?;
    let words: Vec<&str> = heading.split(|c: char| c == '"' || c.is_whitespace()).filter(|it| !it.is_empty()).collect();
    match words[..] {
        ["resource", kind, name] | [kind @ "module", name] => Some(format!("{kind}.{name}")),
        _ => None,
    }
}

pub fn dir_of(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new(""))
}
