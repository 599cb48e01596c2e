mod doctor;
mod hooks;
mod install;
mod interrupts;
mod screen;
mod settings;
mod shells;
mod transparency;
