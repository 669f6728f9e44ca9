"""ResNet-50 v1.5, SSD300 v1.1 and Mask R-CNN, from torchvision."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch_harness import Batch, Network, labelled
from torchvision import models
from torchvision.models.detection import anchor_utils, maskrcnn_resnet50_fpn
from torchvision.models.detection.ssd import SSD

CLASSES = 81  # COCO's, and the background.
OBJECTS = 7  # About COCO's mean for an image.


def damp_residuals(model: nn.Module) -> nn.Module:
    """Keep an untrained backbone's features in range, so that its boxes do not degenerate."""
    for block in model.modules():
        if isinstance(block, models.resnet.Bottleneck):
            nn.init.constant_(block.bn3.weight, 0.1)
    return model


def resnet50(full: bool) -> Network:
    side = 224 if full else 112
    return Network(damp_residuals(models.resnet50()), labelled((3, side, side), 1000))


class SsdBackbone(nn.Module):
    """ResNet-50 through its third stage, that one at stride 1, and five shrinking maps."""

    def __init__(self) -> None:
        super().__init__()
        resnet = models.resnet50()
        resnet.layer3[0].conv2.stride = resnet.layer3[0].downsample[0].stride = (1, 1)
        self.stages = nn.ModuleList([nn.Sequential(*list(resnet.children())[:7])])
        self.out_channels = [1024, 512, 512, 256, 256, 256]
        for index, middle in enumerate([256, 256, 128, 128, 128]):
            inputs, outputs = self.out_channels[index : index + 2]
            stride, padding = (2, 1) if index < 3 else (1, 0)
            stage = nn.Sequential(
                nn.Conv2d(inputs, middle, 1, bias=False),
                nn.BatchNorm2d(middle),
                nn.ReLU(inplace=True),
                nn.Conv2d(middle, outputs, 3, stride, padding, bias=False),
                nn.BatchNorm2d(outputs),
                nn.ReLU(inplace=True),
            )
            self.stages.append(stage)

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        maps = {}
        for index, stage in enumerate(self.stages):
            features = maps[str(index)] = stage(features)
        return maps


def scenes(height: int, width: int, masks: bool) -> Callable[[int], Batch]:
    """Random images, each with its objects' boxes, labels and, if asked for, masks."""

    def make_batch(batch: int) -> Batch:
        size = torch.tensor([width, height])
        corner = torch.rand(batch, OBJECTS, 2) * size / 2
        extent = (0.1 + 0.4 * torch.rand(batch, OBJECTS, 2)) * size
        images = torch.rand(batch, 3, height, width)
        boxes = torch.cat([corner, corner + extent], dim=2)
        labels = torch.randint(1, CLASSES, (batch, OBJECTS))
        if not masks:
            return images, boxes, labels
        shape = (batch, OBJECTS, height, width)
        return images, boxes, labels, torch.randint(2, shape, dtype=torch.uint8)

    return make_batch


def detection_loss(model: nn.Module, batch: Batch) -> Tensor:
    if not model.training:
        model.train()  # torchvision's detectors give their losses in no other mode.
    images, *truth = batch
    names = ["boxes", "labels", "masks"]
    targets = [
        {names[index]: part[image] for index, part in enumerate(truth)}
        for image in range(len(images))
    ]
    return torch.stack(list(model(list(images), targets).values())).sum()


def detect(model: nn.Module, batch: Batch) -> Any:
    return model(list(batch[0]))


def detector(model: nn.Module, make_batch: Callable[[int], Batch]) -> Network:
    # Detectors diverge at the usual rate without a warm-up of hundreds of steps.
    return Network(damp_residuals(model), make_batch, detection_loss, detect, learning_rate=1e-4)


def ssd(_full: bool) -> Network:
    boxes = anchor_utils.DefaultBoxGenerator(
        [[2], [2, 3], [2, 3], [2, 3], [2], [2]],
        scales=[0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05],
        steps=[8, 16, 32, 64, 100, 300],
    )
    # Untrained, it is sure of nothing. No threshold and 25 boxes a class give it fixed work.
    model = SSD(SsdBackbone(), boxes, (300, 300), CLASSES, score_thresh=-1, topk_candidates=25)
    return detector(model, scenes(300, 300, masks=False))


def mask_rcnn(full: bool) -> Network:
    # The mask head's batch varies from step to step, and cuDNN would tune each new one while timed.
    torch.backends.cudnn.benchmark = False
    height, width = (800, 1066) if full else (192, 256)
    fewer_boxes = {
        "rpn_post_nms_top_n_train": 200,
        "rpn_post_nms_top_n_test": 100,
        "box_batch_size_per_image": 64,
        "box_detections_per_img": 10,
    }
    model = maskrcnn_resnet50_fpn(
        weights_backbone=None,
        num_classes=CLASSES,
        min_size=height,
        # Untrained, it would detect nothing above a threshold, and the mask head would idle.
        box_score_thresh=0.0,
        **({} if full else fewer_boxes),
    )
    return detector(model, scenes(height, width, masks=True))
