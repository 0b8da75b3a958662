tunerd_add_folder(ctl)
