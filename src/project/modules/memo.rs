//! Remembers the header of a large module for as long as its files stay the same, so that the cost
//! of a call does not grow with the module. It is only a cache: nothing about it is worth a warning.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use crate::context::Context;
use crate::terraform::Flavor;
use crate::terraform::module::{Header, config_files};
use crate::{fs, ui};

/// A smaller module is quicker to read than to look up.
const SMALLEST_SIZE: u64 = 16 * 1024;
/// File times are coarse, so a file this fresh could change again without showing it.
const SETTLING_SECONDS: i64 = 2;
/// Writing an entry drops those older than this, whose directories may be long gone.
const LIFETIME: Duration = Duration::from_secs(30 * 86_400);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cache {
    Update,
    ReadOnly,
}

pub fn header(ctx: &Context, dir: &Path, flavor: Flavor, cache: Cache) -> Header {
    let files = config_files(dir, flavor);
    let Some(Stamp { digest, changed }) = Stamp::of(&files) else {
        return Header::read(&files, flavor);
    };
    let store = ctx.paths.store("modules");
    let entry =
        store.join(format!("{}-{}", flavor.command(), &fs::sha256_hex(dir.as_os_str().as_encoded_bytes())[..32]));
    if let Ok(Some((_, header))) = fs::read_json::<(u64, Header)>(&entry).map(|it| it.filter(|it| it.0 == digest)) {
        return header;
    }
    let is_settled = Timestamp::now().as_second() - changed > SETTLING_SECONDS;
    ui::debug(|| format!("reading the module in {}", ui::path(dir)));
    let header = Header::read(&files, flavor);
    if cache == Cache::Update && is_settled && header.is_complete {
        let _ = write(&store, &entry, &(digest, &header));
    }
    header
}

/// Not synced: a torn entry does not parse, and is replaced.
fn write(store: &Path, entry: &Path, content: &(u64, &Header)) -> anyhow::Result<()> {
    fs::list(store).into_iter().filter(|path| fs::is_idle(path, LIFETIME)).try_for_each(|path| fs::remove(&path))?;
    fs::write_json_unsynced(entry, content)
}

struct Stamp {
    digest: u64,
    /// When a file last changed, in seconds.
    changed: i64,
}

impl Stamp {
    /// `None` for a module that is not worth remembering.
    fn of(files: &[PathBuf]) -> Option<Self> {
        let mut hasher = DefaultHasher::new();
        env!("CARGO_PKG_VERSION").hash(&mut hasher);
        let (mut size, mut changed) = (0u64, 0);
        for file in files {
            let it = file.metadata().ok()?;
            (file.as_os_str(), it.ino(), it.size(), it.mtime(), it.ctime(), it.ctime_nsec()).hash(&mut hasher);
            size = size.saturating_add(it.size());
            changed = changed.max(it.ctime());
        }
        (size >= SMALLEST_SIZE).then(|| Self { digest: hasher.finish(), changed })
    }
}
