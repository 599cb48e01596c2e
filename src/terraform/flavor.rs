//! Terraform or OpenTofu.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Terraform,
    Tofu,
}

impl Flavor {
    /// The executable's name.
    pub fn command(self) -> &'static str {
        match self {
            Self::Terraform => "terraform",
            Self::Tofu => "tofu",
        }
    }

    pub fn product(self) -> &'static str {
        match self {
            Self::Terraform => "Terraform",
            Self::Tofu => "OpenTofu",
        }
    }

    /// What follows a `tfshim` command to choose this flavor.
    pub fn flag(self) -> &'static str {
        match self {
            Self::Terraform => "",
            Self::Tofu => " --tofu",
        }
    }
}
