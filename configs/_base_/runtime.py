custom_imports = dict(imports=["utopia.plugin"])
default_scope = "mmdet"
runner_type = "UtopiaRunner"
randomness = dict(seed=0)
# In a test, a rank with no video left waits for the slowest. The timeout is in seconds.
env_cfg = dict(dist_cfg=dict(backend="nccl", timeout=4 * 3600))
# The regulariser has no gradient in the burn-in, or in arms without the plan loss.
find_unused_parameters = True

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=50, log_metric_by_epoch=False),
    checkpoint=dict(type="SafeCheckpointHook", by_epoch=False, interval=200, max_keep_ckpts=2),
    finite_loss=dict(type="FiniteLossHook"),
    teacher=dict(type="AverageTeacherHook", momentum=0.01),
    sampler_seed=None,
)
log_processor = dict(by_epoch=False, window_size=50)
visualizer = dict(type="Visualizer", vis_backends=[dict(type="LocalVisBackend")])

test_cfg = dict(type="TrackingTestLoop", tracker=dict(type="AppearanceTracker"))
test_evaluator = dict(rules=None)
