"""The jobs of layer_jobs.py as a notebook would run them."""

import runpy

import tunerd

tunerd.enable()
runpy.run_module("layer_jobs", run_name="__main__")
