# The pipeline's steps. With no variables they are the demo's. Between `prepare` and `export` comes
#     litgpt pretrain --config config_hub/pretrain/demo.yaml

CONFIG ?= config_hub/prepare/demo.yaml
RUN ?= out/demo/run
# The export and the report lie beside the demo's run, and are named after any other.
BESIDE := $(if $(filter out/demo/run,$(RUN:/=)),out/demo/,$(RUN:/=)-)
MODEL ?= $(BESIDE)hf
TASKS ?= heldout,smoke

.PHONY: demo prepare export eval report

demo: $(INSTALLED)
	$(BIN)litkiln demo

prepare: $(INSTALLED)
	$(BIN)litkiln prepare --config "$(CONFIG)"

export: $(INSTALLED)
	$(BIN)litkiln export "$(RUN)" "$(MODEL)"

eval: $(INSTALLED)
	$(BIN)litkiln eval "$(MODEL)" --tasks "$(TASKS)"

report: $(INSTALLED)
	$(BIN)litkiln report "$(RUN)" --out "$(BESIDE)report.html"
