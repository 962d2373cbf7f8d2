"""torch's fused Adam, without the optimiser class, whose start-up imports the compiler for over a second."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    """Moves the trainable parameters into one buffer, so that a step is one operation."""

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float) -> None:
        self._parameters, self._weight_decay = [one for one in parameters if one.requires_grad], weight_decay
        self._values = torch.cat([parameter.detach().flatten() for parameter in self._parameters])
        self._gradient, self._mean, self._square = (torch.zeros_like(self._values) for _ in range(3))
        self._steps = self._values.new_zeros(())
        self._gradients: dict[Tensor, Tensor] = {}
        self._idle: list[tuple[Tensor, Tensor]] = []
        sizes = [parameter.numel() for parameter in self._parameters]
        pieces = zip(self._parameters, self._values.split(sizes), self._gradient.split(sizes), strict=True)
        for parameter, values, gradient in pieces:
            parameter.data, self._gradients[parameter] = values.view_as(parameter), gradient.view_as(parameter)

    def state(self) -> dict[str, Tensor]:
        """The live tensors, by name."""
        return {"mean": self._mean, "square": self._square, "steps": self._steps}

    def gradient_of(self, parameter: Tensor) -> Tensor:
        """Where `step` reads it."""
        return self._gradients[parameter]

    def take_gradients(self) -> None:
        """Move the gradients that autograd left on the parameters to where `step` reads them."""
        self._idle = [(one, one.detach().clone()) for one in self._parameters if one.grad is None]
        found = [torch.zeros_like(one) if one.grad is None else one.grad for one in self._parameters]
        torch.cat([gradient.flatten() for gradient in found], out=self._gradient)
        for parameter in self._parameters:
            parameter.grad = None

    def step(self, learning_rate: float) -> None:
        adam(
            *([self._values], [self._gradient], [self._mean], [self._square], [], [self._steps]),
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )
        for parameter, before in self._idle:  # As in torch, one that the loss did not reach stays as it was.
            parameter.data.copy_(before)
