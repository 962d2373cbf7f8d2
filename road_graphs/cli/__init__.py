"""The `rsg` command. Commands import the API lazily, so that `--help` is instant."""
