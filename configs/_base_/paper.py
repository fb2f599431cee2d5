# The paper's schedule, for its four scenarios. Each adds its videos and views.
_base_ = "resnet50.py"

data_root = "data"

window = dict(size=(1408, 800), short_side=(640, 960))
train_dataloader = dict(
    batch_size=1,
    num_workers=4,
    dataset=dict(type="DomainPairs", source=dict(window=window, max_gap=10), target=dict(window=window, max_gap=1)),
)
# The detector's heads start from random weights, so their first pseudo-labels would be noise.
train_cfg = dict(type="AdaptationLoop", max_epochs=48, burn_in=1 / 12)

optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="SGD", lr=0.01, momentum=0.9, weight_decay=1e-4),
    clip_grad=dict(max_norm=35),
    accumulative_counts=1,
)
auto_scale_lr = dict(enable=True, base_batch_size=8)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.001, by_epoch=False, end=500),
    dict(type="MultiStepLR", milestones=[32, 44], end=48, convert_to_iter_based=True),
]

default_hooks = dict(checkpoint=dict(interval=1000), teacher=dict(momentum=0.002))
visualizer = dict(vis_backends=[dict(type="LocalVisBackend"), dict(type="TensorboardVisBackend")])
