//! What a review finds. It is stored for `tfshim guard show`, so it holds addresses and no values.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Move, Stake, Verdict};
use crate::guard::checkout::{Behind, Commit};
use crate::guard::var_files::Mismatch;
use crate::guard::versions::Upgrade;
use crate::ledger::{Sighting, StateLoss};

/// One cause, and all that the plan loses by it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    #[serde(flatten)]
    pub kind: Kind,
    /// What matters most comes first.
    pub losses: Vec<Loss>,
    pub is_destroy: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Kind {
    Data {
        is_targeted: bool,
        /// A commit that the checkout lacks, and that may be why.
        lacking: Option<Commit>,
    },
    Protected,
    LostState {
        loss: StateLoss,
        resources: usize,
        last_seen: Sighting,
    },
    WrongVarFiles {
        files: Mismatch,
    },
    WrongState {
        sign: WrongState,
    },
    StaleCheckout {
        behind: Behind,
    },
    /// `tfshim recover` lists them.
    Unsaved {
        addresses: Vec<String>,
    },
    /// `out_of` is the size of the state, if most of it has vanished.
    Vanished {
        out_of: Option<usize>,
    },
    /// In the state when this machine last looked, and no longer.
    Missing {
        last_seen: Sighting,
    },
    Upgrade {
        upgrade: Upgrade,
    },
    /// `blocks` are the fewest `moved` blocks that make all of the `renames`. A loss whose new address is unknown has none.
    Renamed {
        renames: Vec<Move>,
        blocks: Vec<Move>,
    },
    /// `moves` must be made in this order.
    Shifted {
        moves: Vec<Move>,
    },
    Recap,
}

/// A sign that the plan is for another state than its user has in mind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WrongState {
    /// Another project was the last to apply this state, or did so before this one.
    OtherDirectory {
        dir: PathBuf,
        is_last: bool,
    },
    /// The plan creates `held` resources that another state has.
    HeldElsewhere {
        held: usize,
        place: LeftBehind,
    },
    MostOfItGoes {
        destroyed: usize,
        out_of: usize,
    },
}

/// A state that its project no longer leads to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LeftBehind {
    /// It was applied from a directory that is gone.
    Directory { dir: PathBuf, label: String },
    /// It was not copied when the project got a backend.
    LocalFile(PathBuf),
}

/// A change by which something is lost.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    pub address: String,
    pub action: LossAction,
    pub stake: Stake,
    pub verdict: Verdict,
    /// Its place among what holds data, if it holds any.
    pub data_rank: Option<usize>,
    pub had_prevent_destroy: bool,
    pub is_tainted: bool,
    pub forced_by: BTreeSet<String>,
    /// Of what has vanished. IDs can be secrets, so they are never stored.
    #[serde(skip)]
    pub old_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LossAction {
    Destroy,
    Replace,
    /// It existed, and is created again.
    Create,
    /// A `destroy` cannot find it, and so only drops it from the state.
    Forget,
}

impl LossAction {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Destroy => "destroy",
            Self::Replace => "replace",
            Self::Create => "create",
            Self::Forget => "forget",
        }
    }
}

impl Loss {
    pub fn new(address: &str, action: LossAction, stake: Stake) -> Self {
        Self {
            address: address.to_owned(),
            action,
            stake,
            verdict: Verdict::Nothing,
            data_rank: None,
            had_prevent_destroy: false,
            is_tainted: false,
            forced_by: BTreeSet::new(),
            old_id: None,
        }
    }

    pub fn holds_data(&self) -> bool {
        self.data_rank.is_some()
    }

    pub fn is_at_stake(&self) -> bool {
        self.stake >= Stake::Data
    }

    /// Data comes before all else, so that a pattern which protects everything cannot bury a database.
    pub(super) fn order(&self) -> impl Ord + use<> {
        (!self.holds_data(), Reverse(self.stake), self.data_rank, self.action)
    }

    /// What is at stake, such as "holds data".
    pub fn stakes(&self) -> Vec<String> {
        let data = if self.action == LossAction::Create { "held data" } else { "holds data" };
        let protection = if self.had_prevent_destroy { "protected by prevent_destroy" } else { "protected" };
        let stakes = [(self.holds_data(), data), (self.stake == Stake::Protected, protection)];
        stakes.into_iter().filter(|(applies, _)| *applies).map(|(_, words)| words.to_owned()).collect()
    }

    /// Why it is replaced, where the plan tells.
    pub fn reason(&self) -> Option<String> {
        let attributes: Vec<&str> = self.forced_by.iter().map(String::as_str).collect();
        let forced = (!attributes.is_empty()).then(|| format!("forced by {}", attributes.join(", ")));
        forced.or(self.is_tainted.then(|| "tainted".to_owned()))
    }

    /// As in "replace  aws_db_instance.orders  (forced by db_name)".
    pub fn line(&self, remarks: impl IntoIterator<Item = String>) -> String {
        let remarks: Vec<String> = remarks.into_iter().collect();
        let line = format!("{:<7}  {}", self.action.verb(), self.address);
        if remarks.is_empty() { line } else { format!("{line}  ({})", remarks.join(", ")) }
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.line(self.stakes().into_iter().chain(self.reason())))
    }
}

impl Kind {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Data { .. } => "data",
            Self::Protected => "protected",
            Self::LostState { .. } => "lost_state",
            Self::WrongVarFiles { .. } => "wrong_var_files",
            Self::WrongState { .. } => "wrong_state",
            Self::StaleCheckout { .. } => "stale_checkout",
            Self::Unsaved { .. } => "unsaved",
            Self::Vanished { .. } => "vanished",
            Self::Missing { .. } => "missing",
            Self::Upgrade { .. } => "upgrade",
            Self::Renamed { .. } => "renamed",
            Self::Shifted { .. } => "shifted",
            Self::Recap => "recap",
        }
    }
}

impl Finding {
    /// Whether an unattended run stops at it.
    pub fn stops(&self) -> bool {
        self.losses.iter().any(|loss| loss.verdict == Verdict::Stop)
    }

    /// Otherwise it is a note, which strict mode lets through.
    pub fn is_warning(&self) -> bool {
        match self.kind {
            Kind::Recap => false,
            // A `destroy` leaves a state like this.
            Kind::LostState { loss, .. } => !matches!(loss, StateLoss::Emptied | StateLoss::GoneOrEmpty),
            _ => true,
        }
    }

    /// Otherwise it only says what is at stake in a change that may well be meant.
    pub fn is_sign_of_an_accident(&self) -> bool {
        !matches!(self.kind, Kind::Data { .. } | Kind::Protected | Kind::Recap)
    }

    /// The resources that it names.
    pub fn addresses(&self) -> Vec<&String> {
        match &self.kind {
            Kind::Unsaved { addresses } => addresses.iter().collect(),
            Kind::Renamed { renames, .. } => renames.iter().flat_map(|rename| [&rename.from, &rename.to]).collect(),
            _ => self.losses.iter().map(|loss| &loss.address).collect(),
        }
    }
}

/// The losses at which an unattended run stops, by address.
pub fn stopping(findings: &[Finding]) -> Vec<&Loss> {
    losses_from(Verdict::Stop, findings)
}

/// The losses that get a warning, by address.
pub fn warned(findings: &[Finding]) -> Vec<&Loss> {
    losses_from(Verdict::Warning, findings)
}

fn losses_from(least: Verdict, findings: &[Finding]) -> Vec<&Loss> {
    let losses = findings.iter().flat_map(|finding| &finding.losses);
    let mut losses: Vec<&Loss> = losses.filter(|loss| loss.verdict >= least).collect();
    losses.sort_by_key(|loss| &loss.address);
    losses
}
