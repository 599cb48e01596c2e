mod doctor;
mod hooks;
mod install;
mod interrupts;
mod settings;
mod shells;
mod transparency;
