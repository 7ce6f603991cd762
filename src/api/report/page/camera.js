// Moves and zooms the scene.

class Camera {
  x = 0;
  y = 0;
  scale = 1;
  /** Whether the latest press was a drag, and so no click. */
  dragged = false;

  constructor(canvas, scene) {
    Object.assign(this, { canvas, scene });
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      const { left, top } = canvas.getBoundingClientRect();
      this.zoom(Math.exp(-event.deltaY / 500), event.clientX - left, event.clientY - top);
    }, { passive: false });
    canvas.addEventListener("pointerdown", (press) => this.drag(press));
  }

  drag(press) {
    const [startX, startY] = [this.x, this.y];
    const until = new AbortController();
    const listen = (type, action) => addEventListener(type, action, { signal: until.signal });
    this.dragged = false;
    listen("pointermove", (event) => {
      const [right, down] = [event.clientX - press.clientX, event.clientY - press.clientY];
      this.dragged ||= Math.hypot(right, down) > 4;
      if (this.dragged) this.place(startX + right, startY + down);
    });
    listen("pointerup", () => until.abort());
    listen("pointercancel", () => until.abort());
  }

  place(x, y, scale = this.scale) {
    Object.assign(this, { x, y, scale });
    this.scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  }

  /** The point at `x` and `y` of the canvas stays where it is. */
  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const scale = Math.min(4, Math.max(0.01, this.scale * factor));
    const ratio = scale / this.scale;
    this.place(x - (x - this.x) * ratio, y - (y - this.y) * ratio, scale);
  }

  /** Shows all of a box or, if that needs a scale below `least`, its top. */
  show({ x, y, width, height }, least = 0) {
    const { clientWidth, clientHeight } = this.canvas;
    const scale = Math.max(least, Math.min(1, clientWidth / width, clientHeight / height));
    const top = Math.max(0, (clientHeight - height * scale) / 2);
    this.place(clientWidth / 2 - (x + width / 2) * scale, top - y * scale, scale);
  }
}
