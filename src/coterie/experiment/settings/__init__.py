"""What can be set (`schema`), reading it from YAML (`files`), and what "auto" means (`auto`)."""
