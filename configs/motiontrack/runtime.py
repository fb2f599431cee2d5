custom_imports = dict(imports=["utopia.engine.motion.plugin"])
default_scope = "mmdet"
runner_type = "UtopiaRunner"
randomness = dict(seed=0)
# Each step trains some of a model's networks.
find_unused_parameters = True
default_hooks = dict(finite_loss=dict(type="FiniteLossHook"))
visualizer = dict(type="Visualizer", vis_backends=[dict(type="LocalVisBackend")])
